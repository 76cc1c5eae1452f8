// For rows of a table: standardising layers, a shuffled split, and measures of predictions.
#pragma once

#include "nnet/core/hide_macros.hpp"

// IWYU pragma: begin_exports
#include "nnet/data/shuffled_split.hpp"
#include "nnet/layer/standardise.hpp"
#include "nnet/loss/metrics.hpp"
#include "nnet/model/fit_standardise.hpp"
#include "nnet/nnet.hpp"
// IWYU pragma: end_exports

#include "nnet/core/restore_macros.hpp"
