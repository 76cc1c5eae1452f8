// Batch, group and instance norm, and every norm without its weights.
#pragma once

#include "nnet/core/hide_macros.hpp"

// IWYU pragma: begin_exports
#include "nnet/layer/channel_norms.hpp"
#include "nnet/layer/without_weights.hpp"
#include "nnet/network/norm_emitter.hpp"
#include "nnet/nnet.hpp"
// IWYU pragma: end_exports

#include "nnet/core/restore_macros.hpp"
