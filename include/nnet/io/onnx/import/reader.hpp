// Reads the graph of an ONNX file as it stands. The numbers are onnx.proto's field tags.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnet/io/file_formats.hpp"
#include "nnet/io/onnx/import/tensor_reader.hpp"
#include "nnet/io/onnx/ports.hpp"
#include "nnet/io/protobuf.hpp"

namespace nnet::detail::importing {

inline constexpr std::int64_t first_opset = 11;
inline constexpr std::size_t max_subgraph_depth = 8;

struct file_graph;

struct file_attribute {
    std::vector<double> numbers;
    std::vector<std::string> words;
    std::optional<tensor> array;
    std::shared_ptr<const file_graph> graph;
};

using names = std::vector<std::string>;

struct file_node {
    std::string operation; ///< With its domain, unless that is ONNX's own.
    std::string name;
    names inputs;  ///< One that is left out has no name.
    names outputs; ///< So has one that nothing reads.
    std::map<std::string, file_attribute> attributes;
    names reads; ///< Its inputs, and what its subgraphs take from outside.

    [[nodiscard]] std::string title() const {
        return text(printable(operation), " \"", printable(name, 200), '"');
    }
};

struct file_graph {
    std::vector<file_node> nodes; ///< Those that an output depends on.
    std::map<std::string, tensor> initializers;
    std::vector<onnx::port> inputs;
    names outputs;
    std::set<std::string> outer; ///< What it reads and does not define.
};

struct file_model {
    file_graph graph;
    std::int64_t opset = 0;
    std::size_t stored_numbers = 0;
};

class model_reader {
public:
    /// `path` is that of the file that the bytes came from, or empty.
    static file_model read(std::string_view bytes, const std::filesystem::path& path) {
        reject_other_format(bytes.substr(0, signature_bytes), model_format::onnx);
        try {
            return model_reader{path}.model(bytes);
        } catch (const protozero::exception& fault) {
            fail<file_error>("is cut short, damaged or no ONNX file: ", fault.what());
        }
    }

private:
    explicit model_reader(const std::filesystem::path& path) : files_{path} {}

    static bool is_standard(std::string_view domain) {
        return domain.empty() || domain == "ai.onnx";
    }

    /// The last field of a message that has this tag, or nothing.
    static std::string_view inner(std::string_view message, std::uint32_t tag) {
        std::string_view found;
        for_each_field(message, [&](const field& one) {
            if (one.tag == tag) found = one.bytes();
        });
        return found;
    }

    static std::optional<std::int64_t> integer(std::string_view message, std::uint32_t tag) {
        std::optional<std::int64_t> found;
        for_each_field(message, [&](const field& one) {
            if (one.tag == tag) found = one.integer();
        });
        return found;
    }

    file_model model(std::string_view message) {
        file_model made;
        for_each_field(message, [&](const field& one) {
            if (one.tag == 8 && is_standard(inner(one.bytes(), 1)))
                made.opset = integer(one.bytes(), 2).value_or(0);
        });
        if (inner(message, 7).empty())
            fail<file_error>("is cut short or no ONNX file: it has no graph");
        made.graph = graph(inner(message, 7), 0);
        made.stored_numbers = stored_numbers_;
        if (!made.graph.outer.empty())
            fail<file_error>("is damaged: \"", printable(*made.graph.outer.begin()),
                             "\" is read before anything defines it");
        if (made.graph.outputs.empty()) fail<file_error>("its graph has no outputs");
        return made;
    }

    /// An input that is no tensor, or has no shape, gets the type `unknown`.
    static onnx::port port(std::string_view message) {
        const std::string_view form = inner(inner(message, 2), 1);
        onnx::port made{std::string{inner(message, 1)}};
        if (inner(form, 2).data() != nullptr)
            made.type = facts_of(integer(form, 1).value_or(0)).type;
        for_each_field(inner(form, 2), [&](const field& one) {
            if (one.tag != 1) return;
            if (made.shape.size() == max_rank)
                fail("input \"", printable(made.name), "\" has more than ", max_rank, " axes");
            onnx::dimension next{0, std::string{inner(one.bytes(), 2)}};
            if (const std::int64_t size = integer(one.bytes(), 1).value_or(-1); size >= 0)
                next = {checked_extent(size)};
            else if (next.name.empty() || next.name == "?")
                next.name = text(made.name, '_', made.shape.size());
            made.shape.push_back(next);
        });
        return made;
    }

    std::pair<std::string, tensor> stored(std::string_view message) {
        count_entry();
        auto found = read_tensor(message, files_);
        stored_numbers_ += found.second.size();
        return found;
    }

    void count_entry() {
        if (++entries_ > 8 * max_nodes)
            fail("it has more nodes, tensors and attributes than the limit of ", 8 * max_nodes);
    }

    // NOLINTBEGIN(misc-no-recursion): `max_subgraph_depth` at most

    file_attribute attribute(std::string_view message, std::size_t depth) {
        file_attribute made;
        std::string reals;
        for_each_field(message, [&](const field& one) {
            switch (one.tag) {
            case 2:
            case 7: return one.append_reals(reals);
            case 3:
            case 8:
                return one.for_each_integer(
                    [&](std::int64_t next) { made.numbers.push_back(static_cast<double>(next)); });
            case 4:
            case 9:
                count_entry();
                made.words.emplace_back(one.bytes());
                return;
            case 5: made.array = stored(one.bytes()).second; return;
            case 6:
                made.graph = std::make_shared<const file_graph>(graph(one.bytes(), depth + 1));
                return;
            default: return;
            }
        });
        if (!reals.empty())
            made.numbers = values_of<double>(
                decoded({reals.size() / 4}, facts_of(element_type::float32), reals));
        // A writer may leave out a single number that is 0.
        if (const auto type = integer(message, 20);
            made.numbers.empty() && (type == 1 || type == 2))
            made.numbers.push_back(0);
        return made;
    }

    file_node node(std::string_view message, std::size_t depth) {
        file_node made{
            std::string{inner(message, 4)}, std::string{inner(message, 3)}, {}, {}, {}, {}};
        if (const std::string_view domain = inner(message, 7); !is_standard(domain))
            made.operation = text(domain, '.', made.operation);
        for_each_field(message, [&](const field& one) {
            count_entry();
            if (one.tag == 1) made.inputs.emplace_back(one.bytes());
            if (one.tag == 2) made.outputs.emplace_back(one.bytes());
            if (one.tag == 5)
                made.attributes[std::string{inner(one.bytes(), 1)}] = attribute(one.bytes(), depth);
        });
        if (made.name.empty() && !made.outputs.empty()) made.name = made.outputs[0];
        made.reads = made.inputs;
        std::erase(made.reads, "");
        for (const auto& [name, given] : made.attributes)
            if (given.graph)
                made.reads.insert(made.reads.end(), given.graph->outer.begin(),
                                  given.graph->outer.end());
        return made;
    }

    file_graph graph(std::string_view message, std::size_t depth) {
        if (depth > max_subgraph_depth)
            fail("its subgraphs nest more than ", max_subgraph_depth, " deep");
        file_graph made;
        for_each_field(message, [&](const field& one) {
            count_entry();
            if (one.tag == 1) made.nodes.push_back(node(one.bytes(), depth));
            if (one.tag == 5) made.initializers.insert(stored(one.bytes()));
            if (one.tag == 11) made.inputs.push_back(port(one.bytes()));
            if (one.tag == 12) made.outputs.emplace_back(inner(one.bytes(), 1));
            if (one.tag == 15) fail("it has a sparse initializer, which nnet does not read");
        });
        if (made.nodes.size() > max_nodes) fail("it has more nodes than the limit of ", max_nodes);
        std::erase_if(made.inputs,
                      [&](const onnx::port& one) { return made.initializers.contains(one.name); });
        check_names(made);
        drop_unread(made);
        return made;
    }

    // NOLINTEND(misc-no-recursion)

    static void check_names(const file_graph& all) {
        std::set<std::string_view> defined;
        const auto define = [&](const std::string& name) {
            if (!name.empty() && (!defined.insert(name).second || all.initializers.contains(name)))
                fail<file_error>("is damaged: \"", printable(name), "\" is defined twice");
        };
        for (const onnx::port& input : all.inputs) define(input.name);
        for (const file_node& one : all.nodes) std::ranges::for_each(one.outputs, define);
    }

    static void drop_unread(file_graph& all) {
        all.outer.insert(all.outputs.begin(), all.outputs.end());
        for (file_node& one : all.nodes | std::views::reverse) {
            for (std::string& output : one.outputs)
                if (all.outer.erase(output) == 0) output.clear();
            if (std::ranges::all_of(one.outputs, &std::string::empty))
                one.outputs.clear();
            else
                all.outer.insert(one.reads.begin(), one.reads.end());
        }
        std::erase_if(all.nodes, [](const file_node& one) { return one.outputs.empty(); });
        for (const onnx::port& input : all.inputs) all.outer.erase(input.name);
        for (const auto& [name, unused] : all.initializers) all.outer.erase(name);
    }

    external_files files_;
    std::size_t entries_ = 0;
    std::size_t stored_numbers_ = 0;
};

} // namespace nnet::detail::importing
