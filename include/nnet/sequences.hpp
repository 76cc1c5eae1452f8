// All of nnet.hpp, whole sequences as data for a trainer, and pooling over time.
#pragma once

#include "nnet/core/hide_macros.hpp"

// IWYU pragma: begin_exports
#include "nnet/data/sequences.hpp"
#include "nnet/layer/time_pooling.hpp"
#include "nnet/nnet.hpp"
// IWYU pragma: end_exports

#include "nnet/core/restore_macros.hpp"
