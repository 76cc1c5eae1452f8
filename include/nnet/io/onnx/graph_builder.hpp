// Builds an ONNX graph from calls, and gives every value a name of its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/json.hpp"
#include "nnet/io/onnx/messages.hpp"
#include "nnet/io/reading.hpp"
#include "nnet/io/stored_tensor.hpp"

namespace nnet::detail::ir {

using values = std::vector<value>;
using attributes = std::vector<attribute>;
using extents = std::vector<std::size_t>;

inline std::int64_t to_signed(std::size_t size) { return static_cast<std::int64_t>(size); }

class graph_builder {
public:
    /// What the names of the following values start with.
    void set_scope(std::string scope) { scope_ = std::move(scope); }

    /// Keeps a name for an input or an output.
    value reserve(const std::string& name) {
        json_text(name); // a string of protobuf must be UTF-8 too
        if (name.empty() || name.find('\0') != std::string::npos || !names_.insert(name).second)
            fail("expected a name of its own for each input and output, found \"", printable(name),
                 '"');
        return name;
    }

    value fresh(const std::string& wanted) {
        std::string name = wanted;
        while (!names_.insert(name).second) name = text(wanted, '_', ++repeats_[wanted]);
        return name;
    }

    value input(const port& one) {
        top_.add_input(one);
        return one.name;
    }

    void output(const port& one, const value& from) { give(top_, one, from); }

    values several(std::size_t count, std::string_view operation, const values& inputs,
                   const attributes& settings = {}) {
        values outputs(count);
        for (value& name : outputs) name = fresh(text(scope_, '/', operation));
        (body_ != nullptr ? *body_ : top_).add_node(operation, inputs, outputs, settings);
        return outputs;
    }

    value operator()(std::string_view operation, const values& inputs,
                     const attributes& settings = {}) {
        return several(1, operation, inputs, settings)[0];
    }

    /// The graph of a loop's step. `step` takes its inputs, and gives a value for each output.
    message body(std::vector<port> inputs, std::vector<port> outputs,
                 const std::function<values(const values&)>& step) {
        graph_message inner{scope_};
        values given;
        for (port& one : inputs) {
            given.push_back(one.name = fresh(text(scope_, '/', one.name)));
            inner.add_input(one);
        }
        body_ = &inner;
        const values results = step(given);
        body_ = nullptr;
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            outputs[i].name = fresh(text(scope_, '/', outputs[i].name));
            give(inner, outputs[i], results[i]);
        }
        return inner.fields();
    }

    /// Stored once for each title.
    value reals(const std::string& title, std::span<const float> numbers, const extents& shape) {
        const auto [known, is_new] = stored_.try_emplace(title);
        if (is_new) known->second = store(title, element::real, numbers, shape);
        return known->second;
    }

    value real(float number) { return store<float>(scope_, element::real, {&number, 1}, {}); }

    value table(const integers& numbers, const extents& shape) {
        return store<std::int64_t>(scope_, element::int64, numbers, shape);
    }

    value list(const integers& numbers) { return table(numbers, {numbers.size()}); }
    value integer(std::int64_t number) { return table({number}, {}); }

    /// `count` places of the last axis, from `first` on.
    value columns(const value& x, std::size_t first, std::size_t count) {
        return (*this)("Slice",
                       {x, list({to_signed(first)}), list({to_signed(first + count)}), list({-1})});
    }

    /// The last axis, cut into runs of these sizes.
    values split(const value& x, std::span<const std::size_t> sizes) {
        return several(sizes.size(), "Split", {x, list({sizes.begin(), sizes.end()})},
                       {{"axis", -1}});
    }

    /// These two leave each axis with one place.
    value summed(const value& x, const integers& axes) {
        return (*this)("ReduceSum", {x, list(axes)});
    }
    value reduced(std::string_view operation, const value& x, int axis = -1) {
        return (*this)(operation, {x}, {{"axes", integers{axis}}});
    }

    /// `table`'s rows at `places`. The runtime refuses a place below `least`, as it does one beyond
    /// the table, where Gather alone would count a negative place from the end.
    value looked_up(const value& table, const value& places, std::int64_t least) {
        const value beyond = integer(std::numeric_limits<std::int32_t>::max());
        const value too_low = (*this)("Less", {places, integer(least)});
        return (*this)("Gather", {table, (*this)("Where", {too_low, beyond, places})});
    }

    value side_by_side(const values& parts) { return (*this)("Concat", parts, {{"axis", -1}}); }

    // clang-format off
    value channels_first(const value& x) { return (*this)("Transpose", {x}, {{"perm", integers{0, 3, 1, 2}}}); }
    value channels_last(const value& x)  { return (*this)("Transpose", {x}, {{"perm", integers{0, 2, 3, 1}}}); }
    // clang-format on

    /// A list of one number.
    value extent(const value& x, int axis) {
        return (*this)("Shape", {x}, {{"start", axis}, {"end", axis + 1}});
    }

    [[nodiscard]] std::string file() const { return model_bytes(top_); }

private:
    static void give(graph_message& to, const port& one, const value& from) {
        to.add_node("Identity", {&from, 1}, {&one.name, 1}, {});
        to.add_output(one);
    }

    template <class T>
    value store(const std::string& title, element type, std::span<const T> numbers,
                const extents& shape) {
        value name = fresh(title);
        top_.add_initializer(name, type, shape, bytes_of(numbers, [](T number) { return number; }));
        return name;
    }

    graph_message top_{"nnet"};
    graph_message* body_ = nullptr;
    std::string scope_;
    std::set<std::string> names_;
    std::map<std::string, std::size_t> repeats_;
    std::map<std::string, value> stored_;
};

} // namespace nnet::detail::ir
