// Reads one line of a prototype: a marker, <InputDim> I, <OutputDim> O, and options in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "nnet/core/error.hpp"
#include "nnet/io/kaldi/arrays.hpp"
#include "nnet/io/kaldi/decoder.hpp"
#include "nnet/io/kaldi/nnet1/description.hpp"
#include "nnet/io/kaldi/nnet1/reader.hpp"
#include "nnet/io/kaldi/nnet1/schema.hpp"
#include "nnet/io/kaldi/words.hpp"

namespace nnet::detail::net1 {

/// The options that only a prototype has, by their tokens. Each kind starts with its own, and
/// their defaults.
struct recipe {
    std::map<std::string_view, float> numbers = {};
    std::map<std::string_view, std::vector<std::string>> words = {};
    std::map<std::string_view, std::vector<std::int32_t>> integers = {};
    std::map<std::string_view, std::vector<float>> vectors = {};
};

inline recipe default_recipe(kind type) {
    switch (type) {
    case kind::affine:
    case kind::convolutional:
        return {.numbers = {{"<ParamStddev>", 0.1F}, {"<BiasMean>", -2}, {"<BiasRange>", 2}}};
    case kind::linear:
        return {.numbers = {{"<ParamStddev>", 0.1F}}, .words = {{"<ReadMatrix>", {}}}};
    case kind::block_softmax: return {.words = {{"<BlockDims>", {}}}};
    case kind::parametric_relu: return {.numbers = {{"<Alpha>", 1}, {"<Beta>", 0}}};
    case kind::add_shift:
    case kind::rescale: return {.numbers = {{"<InitParam>", 0}}};
    case kind::splice:
    case kind::copy: return {.words = {{"<BuildVector>", {}}}, .integers = {{"<ReadVector>", {}}}};
    case kind::lstm:
    case kind::blstm: return {.numbers = {{"<ParamRange>", 0.1F}}};
    case kind::recurrent: return {.numbers = {{"<ParamScale>", 0.02F}}};
    case kind::frame_pooling:
        return {.integers = {{"<CentralOffset>", {}}, {"<PoolSize>", {}}},
                .vectors = {{"<PoolWeight>", {}}}};
    case kind::rbm:
        return {.numbers = {{"<ParamStddev>", 0.1F},
                            {"<HiddenBiasMean>", 0},
                            {"<HiddenBiasRange>", 0},
                            {"<VisibleBiasMean>", 0},
                            {"<VisibleBiasRange>", 0}},
                .words = {{"<VisibleType>", {}},
                          {"<HiddenType>", {}},
                          {"<VisibleBiasCmvnFilename>", {}}}};
    case kind::sentence_averaging:
        return {.numbers = {{"<LearnRateFactor>", 0}},
                .words = {{"<NestedNnetProto>", {}}, {"<NestedNnetFilename>", {}}}};
    case kind::parallel:
        return {.words = {
                    {"<NestedNnetProto>", {}}, {"<NestedNnet>", {}}, {"<NestedNnetFilename>", {}}}};
    case kind::multi_basis:
        return {.words = {{"<SelectorProto>", {}},
                          {"<SelectorFilename>", {}},
                          {"<BasisProto>", {}},
                          {"<BasisFilename>", {}},
                          {"<BasisFilenameVector>", {}}}};
    default: return {};
    }
}

/// One word; or, for the options that take several, all up to the closing token.
inline std::vector<std::string> read_words(const ark::decoder& in, kind type,
                                           std::string_view option) {
    if (type != kind::parallel && !option.ends_with("Vector>"))
        return {in.token(text("a value for ", option))};
    const std::string closing = text("</", option.substr(1));
    const bool models = option == "<NestedNnet>" || option == "<NestedNnetFilename>";
    std::vector<std::string> words;
    while (!in.accept(closing)) {
        if (models && (in.accept("</NestedNnet>") || in.accept("</NestedNnetFilename>"))) break;
        words.push_back(in.token(closing));
    }
    return words;
}

inline bool accept_option(const ark::decoder& in, kind type, recipe& given) {
    const std::string token{in.peek_token()};
    const auto takes = [&](const auto& options) {
        return options.contains(token) && in.accept(token);
    };
    if (takes(given.numbers))
        given.numbers.at(token) = in.number<float>();
    else if (takes(given.words))
        given.words.at(token) = read_words(in, type, token);
    else if (takes(given.integers))
        given.integers.at(token) = ark::read_text_vector<std::int32_t>(in);
    else if (takes(given.vectors))
        given.vectors.at(token) = ark::read_text_vector<float>(in);
    else
        return false;
    return true;
}

inline std::string option_list(kind type, const recipe& given) {
    std::string list;
    const auto add = [&list](const auto& options) {
        for (const auto& [token, unused] : options) list.append(" ").append(token);
    };
    add(fields_of(type));
    add(given.numbers);
    add(given.words);
    add(given.integers);
    add(given.vectors);
    return list;
}

/// Starts after the marker. As in Kaldi, a kind that has no options ignores any that it is given.
inline recipe read_options(const ark::decoder& in, component& c) {
    if (!in.accept("<InputDim>"))
        in.reject("<InputDim>",
                  ark::to_number<int>(in.peek_token()) ? "; this is a model, not a prototype" : "");
    c.inputs = in.size("an input size");
    in.expect("<OutputDim>");
    c.outputs = in.size("an output size");
    recipe given = default_recipe(c.type);
    const std::string known = option_list(c.type, given);
    while (!in.peek_token().empty()) {
        if (accept_field(in, c) || accept_option(in, c.type, given)) continue;
        if (kind_of(in.peek_token())) in.reject("one component on a line");
        if (!known.empty()) in.reject("one of" + known);
        in.token("an option");
    }
    return given;
}

/// Expands "a", "a:b" and "a:step:b", which include both ends, into at most `limit` numbers.
inline std::vector<std::int32_t> build_vector(const std::vector<std::string>& items,
                                              std::size_t limit) {
    std::vector<std::int32_t> values;
    for (const std::string& item : items) {
        const std::vector<std::string_view> parts = ark::parts_of(item, ":");
        const auto first = ark::number_in<std::int32_t>(parts.front());
        const auto last = ark::number_in<std::int32_t>(parts.back());
        const auto step = parts.size() == 3 ? ark::number_in<std::int32_t>(parts[1]) : 1;
        if (parts.size() > 3 || step < 1 || first > last)
            fail("expected A, A:B or A:STEP:B in ascending order, found ", ark::in_quotes(item));
        for (std::int64_t value = first; value <= last; value += step) {
            if (values.size() == limit)
                fail("<BuildVector> has more numbers than the outputs take");
            values.push_back(static_cast<std::int32_t>(value));
        }
    }
    return values;
}

} // namespace nnet::detail::net1
