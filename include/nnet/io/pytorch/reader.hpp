// Takes a network's parameters from a `state_dict`, or lists all that is wrong with it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/graph/graph.hpp"
#include "nnet/io/parameter_tensors.hpp"
#include "nnet/io/pytorch/naming.hpp"
#include "nnet/io/pytorch/weight_norm.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/stored_tensor.hpp"
#include "nnet/io/subnormals.hpp"
#include "nnet/io/tensor_file.hpp"

namespace nnet::detail::torch {

template <class T>
class reader {
public:
    /// The parameters in the order of `tensor_set::flat`.
    static std::vector<T> flat(const tensor_file& file, const graph& network,
                               std::span<const binding> uses,
                               std::span<const std::string> ignored) {
        const keep_subnormals exact;
        reader all{file, network};
        all.list_missing(uses);
        for (const binding& use : uses) all.take(use);
        all.list_unused(ignored);
        if (!all.faults_.empty()) fail<file_error>("does not fit the network:", all.faults_);
        std::vector<T> values;
        values.reserve(network.parameter_count);
        for (const tensor_slot& slot : network.slots) {
            const std::vector<T> own = std::move(all.found_.at(&slot));
            values.insert(values.end(), own.begin(), own.end());
        }
        return values;
    }

private:
    reader(const tensor_file& file, const graph& network) : file_{&file}, network_{&network} {}

    void note(const char* fault, const std::string& name, const auto&... details) {
        faults_ += text("\n  ", fault, " \"", printable(name, 200), "\": ", details...);
    }

    /// The names of a weight's lengths and directions, if the file has those in its place.
    [[nodiscard]] std::optional<std::pair<std::string, std::string>>
    parts_of(const std::string& name) const {
        for (const auto form : {pytorch::weight_norm::parametrized, pytorch::weight_norm::legacy})
            if (auto parts = weight_norm_names(name, form);
                file_->tensors.contains(parts.first) && file_->tensors.contains(parts.second))
                return parts;
        return std::nullopt;
    }

    [[nodiscard]] bool has(const std::string& name) const {
        return file_->tensors.contains(name) || parts_of(name);
    }

    /// `joined` is room for a weight that the file has in parts.
    const stored_tensor& use_up(const std::string& name, stored_tensor& joined) {
        const auto parts = parts_of(name);
        if (!parts || file_->tensors.contains(name))
            return file_->tensors.at(*used_.insert(name).first);
        used_.insert({parts->first, parts->second});
        return joined =
                   joined_weight(file_->tensors.at(parts->first), file_->tensors.at(parts->second));
    }

    /// A product takes the weight of a `Conv2d` of one tap too, and the reverse.
    static bool is_plain(std::vector<std::size_t> found, const binding& use) {
        std::vector<std::size_t> wanted = use.plain_shape();
        for (auto* const shape : {&found, &wanted})
            while (use.slot->declared.role == parameter_role::weight && use.taps <= 1 &&
                   shape->size() > 2 && shape->back() == 1)
                shape->pop_back();
        return found == wanted;
    }

    [[nodiscard]] bool is_whole(const binding& use) const {
        return std::ranges::all_of(use.names, [this](const auto& name) { return has(name); });
    }

    /// Of tied tensors a file need hold only one.
    void list_missing(std::span<const binding> uses) {
        std::set<const tensor_slot*> served;
        for (const binding& use : uses)
            if (is_whole(use)) served.insert(use.slot);
        for (const binding& use : uses)
            for (const std::string& name : use.names)
                if (!has(name) && !served.contains(use.slot))
                    note("missing", name, network_->title(use.layer), " expects ",
                         shape_text(use.shape()));
    }

    void list_unused(std::span<const std::string> ignored) {
        for (const auto& entry : file_->tensors) {
            const auto covers = [&](const std::string& path) {
                return entry.first == path || entry.first.starts_with(path + '.');
            };
            if (!used_.contains(entry.first) && std::ranges::none_of(ignored, covers))
                note("unused", entry.first, tensor_text(entry.second));
        }
    }

    void take(const binding& use) {
        std::vector<T> sum(use.slot->declared.shape.size());
        std::size_t terms = 0;
        for (const std::string& name : use.names)
            if (has(name) && add(sum, name, use)) ++terms;
        if (const auto steps = step_count_name(use)) used_.insert(*steps);
        if (terms < use.names.size()) return;
        const auto [known, is_first] = found_.try_emplace(use.slot, sum);
        if (!is_first && known->second != sum)
            note("untied", use.names.empty() ? "bias" : use.names[0], network_->title(use.layer),
                 " shares the parameters of ", network_->title(use.slot->layer),
                 ", but the file has other values");
    }

    bool add(std::vector<T>& sum, const std::string& name, const binding& use) {
        try {
            stored_tensor joined;
            const stored_tensor& tensor = use_up(name, joined);
            const bool filters = use.taps > 0 && tensor.shape == use.convolution_shape();
            if (!filters && !is_plain(tensor.shape, use)) {
                note("misshapen", name, network_->title(use.layer), " expects ",
                     shape_text(use.shape()), ", the file has ", tensor_text(tensor));
                return false;
            }
            std::vector<T> values;
            decode_tensor(tensor, values);
            values = filters ? blocks_transposed<T>(values, tensor.shape[1], use.taps)
                             : reordered<T>(values, use.slot->declared, order_of::memory);
            if (name != use.names[0])
                std::ranges::transform(sum, values, values.begin(), std::plus{});
            check_finite_values<T>(values);
            sum = std::move(values);
        } catch (const file_error& fault) {
            note("unusable", name, fault.what());
            return false;
        }
        return true;
    }

    const tensor_file* file_;
    const graph* network_;
    std::map<const tensor_slot*, std::vector<T>> found_;
    std::set<std::string> used_;
    std::string faults_;
};

} // namespace nnet::detail::torch
