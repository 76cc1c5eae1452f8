// All of nnet.hpp, and losses that are written as formulas.
#pragma once

#include "nnet/core/hide_macros.hpp"

// IWYU pragma: begin_exports
#include "nnet/nnet.hpp"
#include "nnet/train/formula/binding.hpp"
// IWYU pragma: end_exports

#include "nnet/core/restore_macros.hpp"
