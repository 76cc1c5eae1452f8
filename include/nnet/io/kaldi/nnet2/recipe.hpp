// The work of nnet2's trainers and of `nnet-compute`. It needs Eigen.
#pragma once

// IWYU pragma: begin_exports
#include "nnet/io/kaldi/nnet2/recipe/computing.hpp"
#include "nnet/io/kaldi/nnet2/recipe/engine_on.hpp"
#include "nnet/io/kaldi/nnet2/recipe/training.hpp"
// IWYU pragma: end_exports
