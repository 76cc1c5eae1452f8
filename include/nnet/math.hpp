// All of nnet.hpp, and the layers of plain arithmetic: functions, choices, gathers and products.
#pragma once

#include "nnet/core/hide_macros.hpp"

// IWYU pragma: begin_exports
#include "nnet/layer/math/argmax.hpp"
#include "nnet/layer/math/as_strided.hpp"
#include "nnet/layer/math/batched_product.hpp"
#include "nnet/layer/math/choose.hpp"
#include "nnet/layer/math/functions.hpp"
#include "nnet/layer/math/gain_and_shift.hpp"
#include "nnet/layer/math/take.hpp"
#include "nnet/layer/math/with_constant.hpp"
#include "nnet/nnet.hpp"
// IWYU pragma: end_exports

#include "nnet/core/restore_macros.hpp"
