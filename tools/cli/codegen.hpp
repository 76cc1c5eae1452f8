// Writes the header that names a file's network, for a program that loads the file.
#pragma once

#include <nnet/io/architecture.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "any_model.hpp"
#include "opening.hpp"
#include "port_text.hpp"
#include "type_writer.hpp"

namespace tools {

/// A header that names the network, and includes what loads such a file into it.
inline std::string codegen(const nnet::detail::architecture& network, const format& file,
                           const std::optional<nnet::onnx::ports>& ports) {
    constexpr std::string_view kaldi_header = "nnet/io/kaldi/networks.hpp";
    constexpr std::string_view nnet2_header = "nnet/io/kaldi/nnet2/networks.hpp"; // has both kinds
    std::vector<std::string> shapes;
    if (ports)
        for (const detail::graph wired = graph_in(network); shapes.size() <= wired.layers.size();)
            shapes.push_back(text(wired.shape_of(shapes.size())));
    type_writer writer{network, shapes};
    const std::string type = writer.whole();
    std::string code = text(ports ? "#pragma once\n\n" : "", "#include <", file.header, ">\n");
    const std::string_view layers = writer.wanted.nnet2 ? nnet2_header : kaldi_header;
    if ((writer.wanted.kaldi || writer.wanted.nnet2) && file.header != layers &&
        file.header != nnet2_header)
        code += text("#include <", layers, ">\n");
    if (writer.wanted.encodings) code += "#include <nnet/encodings.hpp>\n";
    if (writer.wanted.tables) code += "#include <nnet/tables.hpp>\n";
    if (writer.wanted.math) code += "#include <nnet/math.hpp>\n";
    if (writer.wanted.mish) code += "#include <nnet/layer/mish.hpp>\n";
    if (writer.wanted.sequences) code += "#include <nnet/sequences.hpp>\n";
    if (writer.wanted.transformers) code += "#include <nnet/transformers.hpp>\n";
    code +=
        writer.wanted.images ? "#include <nnet/images.hpp>\n\n" : "#include <nnet/nnet.hpp>\n\n";
    if (writer.wanted.own_layers) code += "// Declare the layers that are not nnet's first.\n";
    return text(code, "// auto model = ", file.call, "<nnet::model<network>>(path);\n",
                "using network = ", type, '\n', ports ? '\n' + port_code(*ports) : "");
}

} // namespace tools
