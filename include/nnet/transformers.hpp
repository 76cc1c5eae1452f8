// All of sequences.hpp, and transformers: attention, positions, and the sampling of tokens.
#pragma once

#include "nnet/core/hide_macros.hpp"

// IWYU pragma: begin_exports
#include "nnet/layer/attention/attention.hpp"
#include "nnet/layer/attention/positions.hpp"
#include "nnet/layer/with_epsilon.hpp"
#include "nnet/model/sampler.hpp"
#include "nnet/network/attention_emitter.hpp"
#include "nnet/network/attention_parts.hpp"
#include "nnet/sequences.hpp"
// IWYU pragma: end_exports

#include "nnet/core/restore_macros.hpp"
