// What the function that imports an operator is handed.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "nnet/io/onnx/import/arithmetic.hpp"
#include "nnet/io/onnx/import/reader.hpp"

namespace nnet::detail::importing {

using integers = std::vector<std::int64_t>;

/// Files write "to the end" as the largest integer, to which nothing could be added.
inline std::int64_t whole(double number) {
    constexpr double far = 0x1p40;
    return is_nan(number) ? 0 : static_cast<std::int64_t>(std::clamp(number, -far, far));
}

inline std::int64_t signed_size(std::size_t size) { return static_cast<std::int64_t>(size); }

/// A negative place counts from the end.
inline std::size_t place_in(std::int64_t place, std::size_t count, const char* what = "an axis") {
    if (place < -signed_size(count) || place >= signed_size(count))
        fail("expected ", what, " from ", -signed_size(count), " to ", signed_size(count) - 1,
             ", found ", place);
    return static_cast<std::size_t>(place < 0 ? place + signed_size(count) : place);
}

inline extents axes_in(const integers& given, std::size_t rank) {
    extents axes;
    for (const std::int64_t axis : given) {
        if (std::ranges::count(axes, place_in(axis, rank)) > 0)
            fail("it names the axis ", axis, " twice");
        axes.push_back(place_in(axis, rank));
    }
    return axes;
}

inline extents extents_in(const integers& given) {
    extents all;
    for (const std::int64_t extent : given) all.push_back(checked_extent(extent));
    return all;
}

/// An operator's outputs.
struct results : tensors {
    results(tensor one) : tensors{std::move(one)} {}
    results(tensors all) : tensors{std::move(all)} {}
};

class call : public arithmetic {
public:
    /// Traces a subgraph on these inputs.
    using subgraph_tracer = std::function<tensors(const file_graph&, const tensors&)>;

    const file_node* source;
    std::int64_t opset;
    std::vector<std::optional<tensor>> inputs;
    subgraph_tracer trace;

    [[nodiscard]] const std::string& operation() const { return source->operation; }
    [[nodiscard]] bool has(std::size_t input) const {
        return input < inputs.size() && inputs[input];
    }
    [[nodiscard]] bool has(const std::string& name) const {
        return source->attributes.contains(name);
    }
    [[nodiscard]] bool wants(std::size_t output) const {
        return output < source->outputs.size() && !source->outputs[output].empty();
    }

    [[nodiscard]] const tensor& x(std::size_t input = 0) const {
        if (input < inputs.size())
            if (const std::optional<tensor>& given = inputs[input]) return *given;
        fail("it lacks input ", input);
    }

    [[nodiscard]] tensors all_inputs() const {
        tensors all{x()};
        while (all.size() < inputs.size()) all.push_back(x(all.size()));
        return all;
    }

    [[nodiscard]] tensor flow(std::size_t input = 0) const { return ungated(g, x(input)); }

    [[nodiscard]] const tensor& constant(std::size_t input) const {
        if (!x(input).is_constant())
            fail("its input \"", printable(source->inputs[input]), "\" must be a constant");
        return x(input);
    }

    [[nodiscard]] const tensor& constant(std::size_t input, const extents& shape) const {
        if (constant(input).shape != shape)
            fail("expected ", shape_text(shape), " for \"", printable(source->inputs[input]),
                 "\", found ", shape_text(x(input).shape));
        return x(input);
    }

    [[nodiscard]] double number(std::size_t input) const {
        return reshaped(constant(input), {})[0];
    }
    [[nodiscard]] integers list(std::size_t input) const {
        return wholes(values_of<double>(constant(input)));
    }

    [[nodiscard]] const file_attribute& attribute(const std::string& name) const {
        if (!has(name)) fail("it lacks the attribute ", name);
        return source->attributes.at(name);
    }

    [[nodiscard]] integers list(const std::string& name, const integers& usual = {}) const {
        return has(name) ? wholes(attribute(name).numbers) : usual;
    }

    /// Of what was an attribute in early opsets, and is an input in later ones.
    [[nodiscard]] integers list(const std::string& name, std::size_t input) const {
        return has(input) ? list(input) : list(name);
    }

    [[nodiscard]] double real(const std::string& name, std::optional<double> usual = {}) const {
        if (!has(name) && usual) return *usual;
        if (attribute(name).numbers.size() != 1) fail("expected one number for ", name);
        return attribute(name).numbers[0];
    }

    [[nodiscard]] std::int64_t integer(const std::string& name,
                                       std::optional<double> usual = {}) const {
        return whole(real(name, usual));
    }

    [[nodiscard]] bool flag(const std::string& name, bool usual = false) const {
        return real(name, usual ? 1 : 0) != 0;
    }

    [[nodiscard]] std::size_t count(const std::string& name,
                                    std::optional<double> usual = {}) const {
        const std::int64_t given = integer(name, usual);
        if (given < 1) fail("expected at least 1 for ", name, ", found ", given);
        return checked_extent(given);
    }

    [[nodiscard]] std::string word(const std::string& name, const std::string& usual) const {
        if (has(name) && attribute(name).words.size() != 1) fail("expected one word for ", name);
        return has(name) ? attribute(name).words[0] : usual;
    }

    [[nodiscard]] std::size_t axis(std::optional<double> usual) const {
        return place_in(integer("axis", usual), x().rank());
    }

    [[nodiscard]] const file_graph& subgraph(const std::string& name) const {
        if (!attribute(name).graph) fail("expected a graph for ", name);
        return *attribute(name).graph;
    }

private:
    static integers wholes(const std::vector<double>& all) {
        integers made(all.size());
        std::ranges::transform(all, made.begin(), whole);
        return made;
    }
};

} // namespace nnet::detail::importing
