// What a source of examples is asked for.
//
// A source has `open<Loss>(request, propagator)`, which starts a pass over it. A pass has
//   rows()                    how many it holds in all, if it knows;
//   buffer()                  the size of its shuffle buffer, or 0 if it shuffles all the rows;
//   next(propagator, hand)    the next batch, which is empty at the end. Each hand is one thread,
//                             and its batch lasts until its next call.
//   digest(propagator)        of the data behind the batches so far, those that it skips included.
// A pass over sequences also has
//   chunk()                   the most frames of a stream in one batch, or 0 if it cuts none;
//   carried(propagator)       the states of its streams, and `carry(propagator, states)` sets them.
#pragma once

#include <cstddef>
#include <type_traits>

#include "nnet/core/random.hpp"
#include "nnet/graph/controls.hpp"

namespace nnet::detail {

struct pass_request {
    flags heads_on;
    std::size_t batch = 0;
    bool shuffle = false;
    random_key key = {};
    std::size_t skip = 0; ///< The batches that an earlier run has had.
    std::size_t hands = 1;
    bool alone = true;   ///< No other process has a part of the epoch, so all of `skip` was here.
    bool trains = false; ///< Gradients are taken, so the inputs must be finite.
};

template <class Pass>
concept cuts_sequences = requires(const Pass& pass) { pass.chunk(); };

} // namespace nnet::detail

namespace nnet {

/// A `dataset` or a `stream`, perhaps `augmented`, or `sequences`. Any other origin of data can be
/// the range of one of those.
template <class Source>
concept data_source = std::remove_cvref_t<Source>::is_data_source;

} // namespace nnet
