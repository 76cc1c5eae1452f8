// Finds the network that computes what a file's graph does.
//
// A graph is traced at fixed sizes. One with a symbolic batch or length is traced at two small
// sizes, and once more at a length beyond every bound that it compares the length with. Those sizes
// stay symbolic only if all the passes give the same layers.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/conversion.hpp"
#include "nnet/io/onnx/import/recording.hpp"
#include "nnet/io/onnx/load_options.hpp"

namespace nnet::detail::importing {

/// Whether a node of a pass of `frames` is that of a longer one, which has more positions, and may
/// have a window that the shorter one did not reach.
inline bool is_same_layer(node shorter, const node& longer, std::size_t frames) {
    constexpr std::size_t window = 4; // among attention's sizes
    if (shorter.kind != longer.kind || shorter.shape.width != longer.shape.width) return false;
    shorter.shape = longer.shape;
    named_tensors expected = longer.tensors;
    if (shorter.kind == "attention" && shorter.sizes[window] == 0 && longer.sizes[window] >= frames)
        shorter.sizes[window] = longer.sizes[window];
    if (shorter.kind == "learnt_positions" && shorter.sizes <= longer.sizes) {
        expected["weight"] = sliced(expected["weight"], 0, 0, shorter.sizes[0]);
        shorter.sizes = longer.sizes;
    }
    return shorter.is_like(longer) &&
           std::ranges::equal(shorter.tensors, expected, [](const auto& a, const auto& b) {
               return have_same_values(a.second, b.second);
           });
}

class importer {
public:
    /// What may be computed for any file. One with weights is allowed more, in proportion.
    static constexpr std::size_t usual_work = std::size_t{1} << 28U;

    /// What a safetensors file of the model holds, with its ports.
    static tensor_file file_of(const file_model& file, const onnx::load_options& options,
                               std::size_t work = usual_work) {
        const work_limit limit{work + 128 * file.stored_numbers};
        importer all{file, options};
        for (const std::vector<layout>& choices :
             layout_finder::layouts_of(file.graph, all.inputs_, options.whole_sequences)) {
            std::optional<conversion> best;
            for (const layout& plan : choices) {
                std::optional<conversion> next =
                    best && best->waste() == 0 ? std::nullopt : all.converted(plan);
                if (next && (!best || next->waste() < best->waste())) best = std::move(next);
            }
            if (best) return recorder::file_of(best->layers, best->ports);
        }
        all.refuse();
    }

private:
    struct sizes {
        std::size_t batch;
        std::size_t length;
    };

    static constexpr sizes small{2, 5};
    static constexpr sizes larger{3, 7};

    importer(const file_model& file, const onnx::load_options& options)
        : file_{&file}, options_{&options} {
        std::set<std::string> used;
        for (onnx::port input : file.graph.inputs) {
            for (onnx::dimension& extent : input.shape)
                if (const auto given = options.sizes.find(extent.name);
                    given != options.sizes.end()) {
                    used.insert(given->first);
                    extent = {given->second};
                }
            if (const auto given = options.constants.find(input.name);
                given != options.constants.end())
                add_constant(input, given->second);
            else
                inputs_.push_back(input);
            if (input.type == element_type::unknown)
                refusals_.push_back(text("input \"", printable(input.name),
                                         "\": it has no shape, or a type that nnet does not read"));
        }
        for (const auto& [name, size] : options.sizes)
            if (!used.contains(name))
                fail("sizes: no input has a dimension \"", printable(name), '"');
        for (const auto& [name, array] : options.constants)
            if (!constants_.contains(name))
                fail("constants: there is no input \"", printable(name), '"');
        if (file.opset < first_opset)
            refusals_.push_back(text("its opset is ", file.opset, ", and nnet reads ", first_opset,
                                     " and later; onnx.version_converter upgrades a file"));
        if (inputs_.empty()) refusals_.emplace_back("it has no inputs");
        if (!refusals_.empty()) refuse();
    }

    void add_constant(const onnx::port& input, const npy::array<double>& array) {
        const auto fits = [](std::size_t size, const onnx::dimension& extent) {
            return is_symbolic(extent) || extent.size == size;
        };
        if (size_of(array.shape) != array.values.size() ||
            !std::ranges::equal(array.shape, input.shape, fits))
            fail("constants: \"", printable(input.name), "\" cannot have the shape ",
                 shape_text(array.shape));
        constants_.emplace(input.name, tabulated(array.shape, input.type,
                                                 [&](std::size_t i) { return array.values[i]; }));
    }

    [[nodiscard]] std::set<std::string> symbols() const {
        std::set<std::string> all;
        for (const onnx::port& input : inputs_)
            for (const onnx::dimension& extent : input.shape)
                if (is_symbolic(extent)) all.insert(extent.name);
        return all;
    }

    /// The reasons that are kept are those of the layout that got furthest. Among equals, that is
    /// the likeliest if sizes are symbolic, and else the one that assumes least.
    void note(std::vector<std::string> refusals, std::size_t missed) {
        if (!refusals_.empty() && (missed > missed_ || (missed == missed_ && !symbols().empty())))
            return;
        refusals_ = std::move(refusals);
        missed_ = missed;
    }

    [[noreturn]] void refuse() {
        bool has_unknown_nodes = false;
        const bool is_traced = missed_ != never_traced;
        for (const file_node& one : file_->graph.nodes) try {
                operator_for(one);
            } catch (const error& fault) {
                has_unknown_nodes = true;
                if (!is_traced) refusals_.push_back(text(one.title(), ": ", fault.what()));
            }
        std::string message = "cannot import it:";
        for (const std::string& line : refusals_) message += "\n  " + line;
        std::string names;
        for (const std::string& name : symbols())
            names += text(names.empty() ? "" : ", ", '"', printable(name), '"');
        if (!names.empty() && !has_unknown_nodes)
            message += text("\n  Its sizes ", names,
                            " are symbolic. Give numbers for all but the batch: "
                            "load_options::sizes, or --size NAME=NUMBER.");
        fail<file_error>(message);
    }

    std::optional<conversion> traced(const layout& plan, sizes at) {
        const auto size = [](const onnx::dimension& extent, std::size_t symbol) {
            return is_symbolic(extent) ? symbol : extent.size;
        };
        conversion made{*file_,
                        constants_,
                        plan,
                        size(plan.ports.batch, at.batch),
                        size(plan.ports.length, at.length),
                        !options_->plain_attention};
        if (made.refusals.empty()) return made;
        note(std::move(made.refusals), made.missed);
        return std::nullopt;
    }

    /// Also names the dimensions of the longer pass's outputs.
    bool agree(const conversion& shorter, conversion& longer, sizes at) {
        for (std::size_t id = 0; id < longer.layers.size(); ++id) {
            if (id < shorter.layers.size() &&
                is_same_layer(shorter.layers[id], longer.layers[id], small.length))
                continue;
            note({text(longer.layers[id].origin, ": it differs with the batch or the length")}, 0);
            return false;
        }
        for (std::size_t output = 0; output < longer.ports.outputs.size(); ++output) {
            onnx::port before = shorter.ports.outputs[output];
            onnx::port& own = longer.ports.outputs[output];
            for (std::size_t axis = 0; axis < std::min(own.shape.size(), before.shape.size());
                 ++axis) {
                const std::pair both{before.shape[axis].size, own.shape[axis].size};
                if (both == std::pair{small.batch, at.batch})
                    own.shape[axis] = before.shape[axis] = longer.ports.batch;
                if (both == std::pair{small.length, at.length})
                    own.shape[axis] = before.shape[axis] = longer.ports.length;
            }
            if (own == before && shorter.layers.outputs == longer.layers.outputs) continue;
            note({text("output \"", printable(own.name),
                       "\": its shape is not made of the batch and the length")},
                 0);
            return false;
        }
        return shorter.ports.feeds == longer.ports.feeds &&
               shorter.ports.inputs == longer.ports.inputs;
    }

    std::optional<conversion> converted(const layout& plan) {
        std::optional<conversion> first = traced(plan, small);
        const bool has_length = is_symbolic(plan.ports.length);
        if (!first || (!has_length && !is_symbolic(plan.ports.batch))) return first;
        const auto checked = [&](sizes at) {
            std::optional<conversion> next = traced(plan, at);
            return next && agree(*first, *next, at) ? next : std::nullopt;
        };
        std::optional<conversion> second = checked(larger);
        if (second && is_symbolic(plan.ports.batch) && !second->horizon.bound_on_batch.empty() &&
            !first->horizon.bound_on_batch.empty()) {
            note({second->horizon.bound_on_batch + ": it depends on the size of the batch"}, 0);
            return std::nullopt;
        }
        if (!second || !has_length) return second;

        bool has_table = second->horizon.room != horizon::unlimited;
        for (std::size_t id = 0; id < second->layers.size(); ++id)
            has_table = has_table || second->layers[id].kind == "learnt_positions";
        const std::size_t needed = has_table ? second->horizon.room : second->horizon.farthest + 3;
        const std::size_t length = std::max(std::min(needed, options_->longest), larger.length);
        if (length > larger.length) second = checked({larger.batch, length});
        if (second && length < needed) second->ports.longest = length;
        return second;
    }

    static constexpr std::size_t never_traced = horizon::unlimited;

    const file_model* file_;
    const onnx::load_options* options_;
    std::vector<onnx::port> inputs_;
    named_tensors constants_;
    std::vector<std::string> refusals_;
    std::size_t missed_ = never_traced;
};

inline constexpr std::size_t max_file_bytes = std::size_t{1} << 31U;

/// `path` is that of the stream's file, or empty.
inline file_model read_model(std::istream& in, const std::filesystem::path& path) {
    std::error_code no_file;
    const std::uintmax_t stated = std::filesystem::file_size(path, no_file);
    const std::string bytes =
        !no_file && stated >= max_file_bytes ? "" : read_up_to(in, max_file_bytes);
    if ((no_file ? bytes.size() : stated) >= max_file_bytes)
        fail<file_error>("is too large: an ONNX file holds less than 2 GiB");
    return model_reader::read(bytes, path);
}

inline file_model read_model(const std::filesystem::path& path) {
    std::ifstream in = open_for_reading(path);
    return read_model(in, path);
}

} // namespace nnet::detail::importing
