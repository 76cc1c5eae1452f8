// Lets a language model go on from a prompt.
#pragma once

#include <cstddef>
#include <cstdint>
#include <nnet/transformers.hpp>
#include <span>
#include <stdexcept>
#include <vector>

namespace transformers {

/// The tokens that follow. The state caches every key and value, so a token costs one frame.
template <class Frozen>
std::vector<std::int32_t> continuation(const Frozen& model, std::span<const std::int32_t> prompt,
                                       std::size_t count, nnet::sampler& choose) {
    if (prompt.empty()) throw std::invalid_argument{"expected a prompt of at least 1 token"};
    nnet::workspace work{model, nnet::max_rows{prompt.size()}};
    nnet::stream_state state{model, {.frames = prompt.size() + count}};
    std::vector<std::int32_t> written;
    while (written.size() < count) {
        const auto fresh = written.empty() ? prompt : std::span{&written.back(), 1};
        const auto logits = model.forward(nnet::matrix_view{fresh.data(), fresh.size(), 1}, work,
                                          nnet::row_info<>{.state = &state});
        written.push_back(choose.from_logits(logits.row(fresh.size() - 1)));
    }
    return written;
}

} // namespace transformers
