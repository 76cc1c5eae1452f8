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
#include <string_view>
#include <tuple>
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

/// Whether a tensor has that path, or is part of a module that has. `{}` is any number.
inline bool lies_in(std::string_view tensor, std::string_view path) {
    for (std::size_t mark = 0; (mark = path.find(number_mark)) != std::string_view::npos;) {
        if (!tensor.starts_with(path.substr(0, mark))) return false;
        const std::size_t end =
            std::min(tensor.find_first_not_of("0123456789", mark), tensor.size());
        if (end == mark) return false;
        tensor.remove_prefix(end);
        path.remove_prefix(mark + number_mark.size());
    }
    return tensor.starts_with(path) && (tensor.size() == path.size() || tensor[path.size()] == '.');
}

template <class T>
class reader {
public:
    /// It reads the file twice, so that all the checks come before the first change.
    template <class Backend>
    static void restore(tensor_storage<Backend>& to, const tensor_file& file,
                        std::span<const binding> uses, std::span<const std::string> ignored) {
        const keep_subnormals exact;
        reader all{file, *to.graph};
        all.list_missing(uses);
        for (const binding& use : uses) all.check(use);
        all.list_unused(ignored);
        if (!all.faults_.empty()) fail<file_error>("does not fit the network:", all.faults_);
        to.version.renew();
        for (const auto& [part, use] : all.sources_)
            all.for_each_run(*use, *use, [&, own = use](std::size_t first, std::size_t count) {
                to.set_elements(*own->slot, own->first + first, all.values_of(*own, first, count));
            });
    }

private:
    using tensor_part = std::tuple<const tensor_slot*, std::size_t, std::size_t>;

    static tensor_part part_of(const binding& use) {
        return {use.slot, use.first, use.declared.shape.size()};
    }

    reader(const tensor_file& file, const graph& network) : file_{&file}, network_{&network} {}

    void note(const char* fault, const std::string& name, const auto&... details) {
        const std::string line =
            text("\n  ", fault, " \"", printable(name, 200), "\": ", details...);
        if (noted_.insert(line).second)
            faults_ += line; // several layers' tensors may be parts of one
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
        std::set<tensor_part> served;
        for (const binding& use : uses)
            if (is_whole(use)) served.insert(part_of(use));
        for (const binding& use : uses)
            for (const std::string& name : use.names)
                if (!has(name) && !served.contains(part_of(use)))
                    note("missing", name, network_->title(use.layer), " expects ",
                         shape_text(use.shape()));
    }

    void list_unused(std::span<const std::string> ignored) {
        for (const auto& entry : file_->tensors) {
            const auto covers = [&](const std::string& path) { return lies_in(entry.first, path); };
            if (!used_.contains(entry.first) && std::ranges::none_of(ignored, covers))
                note("unused", entry.first, tensor_text(entry.second));
        }
    }

    /// Calls `visit(first, count)` for the runs of elements in which both bindings can be read.
    void for_each_run(const binding& use, const binding& other,
                      function_ref<void(std::size_t, std::size_t)> visit) const {
        const auto has_bands = [this](const binding& each) {
            return !each.transposed &&
                   (each.names.empty() || file_->tensors.contains(each.names[0]));
        };
        if (has_bands(use) && has_bands(other)) return for_each_band(use.declared, visit);
        visit(0, use.declared.shape.size());
    }

    [[nodiscard]] std::vector<T> values_of(const binding& use, std::size_t first,
                                           std::size_t count) {
        std::vector<T> sum(use.names.empty() ? count : 0);
        for (const std::string& name : use.names) {
            std::vector<T> values = term_of(use, name, first, count);
            if (!sum.empty()) std::ranges::transform(sum, values, values.begin(), std::plus{});
            sum = std::move(values);
        }
        return sum;
    }

    std::vector<T> term_of(const binding& use, const std::string& name, std::size_t first,
                           std::size_t count) {
        stored_tensor joined;
        const stored_tensor& tensor = use_up(name, joined);
        std::vector<T> values;
        if (use.transposed) {
            decode_tensor(tensor, values);
            values = blocks_transposed<T>(values, tensor.shape[0], tensor.shape[1]);
            const std::span own = std::span{values}.subspan(use.skipped(), count);
            return {own.begin(), own.end()};
        }
        decode_tensor(tensor, values, use.skipped() + first, count);
        return is_filters(tensor, use) ? blocks_transposed<T>(values, tensor.shape[1], use.taps)
                                       : reordered<T>(values, use.declared, order_of::memory);
    }

    static bool is_filters(const stored_tensor& tensor, const binding& use) {
        return use.taps > 0 && tensor.shape == use.convolution_shape();
    }

    /// Whether the file has that term, in the right shape and with finite numbers.
    bool is_good(const binding& use, const std::string& name) {
        if (!has(name)) return false;
        try {
            stored_tensor joined;
            const stored_tensor& tensor = use_up(name, joined);
            if (!is_filters(tensor, use) && !is_plain(tensor.shape, use)) {
                note("misshapen", name, network_->title(use.layer), " expects ",
                     shape_text(use.shape()), ", the file has ", tensor_text(tensor));
                return false;
            }
            for_each_run(use, use, [&](std::size_t first, std::size_t count) {
                check_finite_values<T>(term_of(use, name, first, count));
            });
        } catch (const file_error& fault) {
            note("unusable", name, fault.what());
            return false;
        }
        return true;
    }

    void check(const binding& use) {
        const auto good = [&](const std::string& name) { return is_good(use, name); };
        const bool all_good = std::ranges::count_if(use.names, good) == std::ssize(use.names);
        if (const auto steps = step_count_name(use)) used_.insert(*steps);
        if (!all_good) return;
        if (use.names.size() > 1 &&
            !std::ranges::all_of(values_of(use, 0, use.declared.shape.size()), is_finite<T>))
            return note("unusable", use.names.back(),
                        "a sum is not finite in this backend's precision");
        const binding& known = *sources_.try_emplace(part_of(use), &use).first->second;
        if (&known == &use) return;
        bool same = true;
        for_each_run(use, known, [&](std::size_t first, std::size_t count) {
            same = same && values_of(use, first, count) == values_of(known, first, count);
        });
        if (!same)
            note("untied", use.names.empty() ? "bias" : use.names[0], network_->title(use.layer),
                 " shares the parameters of ", network_->title(use.slot->layer),
                 ", but the file has other values");
    }

    const tensor_file* file_;
    const graph* network_;
    std::map<tensor_part, const binding*> sources_;
    std::set<std::string> used_;
    std::set<std::string> noted_;
    std::string faults_;
};

} // namespace nnet::detail::torch
