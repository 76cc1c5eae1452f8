// Describes an nnet1 model in the layout of `nnet-info`, which recipes search with grep and awk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/core/value_statistics.hpp"
#include "nnet/io/kaldi/nnet1/checks.hpp"
#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/kaldi/nnet1/schema.hpp"
#include "nnet/io/kaldi/nnet1/writer.hpp"

// NOLINTBEGIN(misc-no-recursion): descriptions nest at most `max_depth` deep
namespace nnet::kaldi::nnet1 {

/// Those that Kaldi's trainers update, so none of an RBM or a KL-HMM.
[[nodiscard]] inline std::size_t parameter_count(const description& model) {
    std::size_t count = 0;
    for (const component& c : model.components) {
        for (const matrix<>& array : c.arrays) count += c.type == kind::rbm ? 0 : array.size();
        for (const description& inner : c.nested) count += parameter_count(inner);
    }
    return count;
}

} // namespace nnet::kaldi::nnet1

namespace nnet::detail::net1 {

inline std::string integer_line(const component& c) {
    if (c.integers.empty()) return "";
    std::string list;
    for (const std::int32_t value : c.integers) list += text(value, ' ');
    if (c.type == kind::block_softmax) return "  softmax-dims " + list + '\n';
    return text(c.type == kind::copy ? "  columns [ " : "  frame_offsets [ ", list, "]\n");
}

inline std::string component_lines(const component& c) {
    std::string lines =
        text(marker_of(c.type), ", input-dim ", c.inputs, ", output-dim ", c.outputs, ", ");
    const ark::encoder out{lines, kaldi::format::text};
    for (const field& one : fields_of(c.type)) write_field(out, one, c.settings);
    if (c.type == kind::rbm)
        for (const bool gaussian : {c.settings.gaussian_visible, c.settings.gaussian_hidden})
            out.token(gaussian ? "gauss" : "bern");
    lines += '\n' + integer_line(c);
    const std::vector<array_form> forms = forms_of(c);
    for (std::size_t i = 0; i < forms.size(); ++i) {
        const value_statistics s = describe(c.arrays[i]);
        lines += text("  ", forms[i].name, " ( min ", s.min, ", max ", s.max, ", mean ", s.mean,
                      ", stddev ", s.deviation, ", skewness ", s.skewness, ", kurtosis ",
                      s.kurtosis, " )\n");
    }
    return lines;
}

inline std::string nested_name(kind type, std::size_t index) {
    if (type != kind::multi_basis) return text("nested_network #", index + 1);
    return index == 0 ? "selector" : text("basis_network #", index);
}

inline std::string network_lines(const description& model) {
    const double millions = static_cast<double>(parameter_count(model)) / 1e6;
    std::string lines =
        text("num-components ", model.components.size(), "\ninput-dim ", model.inputs(),
             "\noutput-dim ", model.outputs(), "\nnumber-of-parameters ", millions, " millions\n");
    for (std::size_t i = 0; i < model.components.size(); ++i) {
        const component& c = model.components[i];
        lines += text("component ", i + 1, " : ", component_lines(c));
        for (std::size_t k = 0; k < c.nested.size(); ++k)
            lines += nested_name(c.type, k) + " {\n" + network_lines(c.nested[k]) + "}\n";
    }
    return lines;
}

} // namespace nnet::detail::net1
// NOLINTEND(misc-no-recursion)

namespace nnet::kaldi::nnet1 {

/// Four lines of totals, then each component with its settings and the statistics of its arrays.
[[nodiscard]] inline std::string summary(const description& model) {
    check(model);
    return detail::net1::network_lines(model);
}

} // namespace nnet::kaldi::nnet1
