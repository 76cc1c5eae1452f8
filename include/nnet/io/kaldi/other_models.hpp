// Says what a Kaldi file holds, when it was taken for a kind of model that it is not.
#pragma once

#include <string_view>

#include "nnet/io/kaldi/arrays.hpp"
#include "nnet/io/kaldi/decoder.hpp"

namespace nnet::detail::ark {

/// What starts at the next token, or nothing if that is unknown. `<Nnet>` has been passed already,
/// as it opens both nnet1 and nnet2.
inline std::string_view model_that_starts(const decoder& in) {
    const std::string_view token = in.peek_token();
    if (token == "<NumComponents>") return "an nnet2 model";
    if (token == "<Nnet3>") return "an nnet3 model";
    if (token == "<DIMENSION>" || token == "<DiagGMM>" || token == "<FullGMM>") return "a GMM";
    if (token == "<NnetProto>") return "a prototype; nnet-initialize makes a model from it";
    return {};
}

/// As `model_that_starts`, but it reads on through a transition model, and knows tables too.
inline std::string_view identify(const decoder& in) {
    source& bytes = in.bytes();
    if (in.accept("<TransitionModel>")) {
        while (bytes.skip_space() != source::end && !bytes.accept("</TransitionModel>"))
            bytes.skip(1);
        in.accept("<Nnet>");
        const std::string_view model = model_that_starts(in);
        return model.empty() ? "a transition model with no network; in nnet1 the network is a file "
                               "of its own, usually final.nnet"
                             : model;
    }
    const std::string_view token = in.peek_token();
    if (token.starts_with('<')) return model_that_starts(in);
    if (token.starts_with('[') || (in.binary() && !binary_hint(token.substr(0, 2)).empty()))
        return "a bare matrix or vector";
    const std::size_t length = token.size();
    const std::string_view after = bytes.ahead(length + 3).substr(length);
    return after.ends_with(binary_mark) || after.ends_with(" [") ? "an archive" : "";
}

} // namespace nnet::detail::ark
