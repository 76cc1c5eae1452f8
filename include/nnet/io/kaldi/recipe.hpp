// What Kaldi's nnet1 programs do with a network: epochs and forward passes over tables.
#pragma once

// IWYU pragma: begin_exports
#include "nnet/io/kaldi/nnet1/recipe/engine_on.hpp"
#include "nnet/io/kaldi/nnet1/recipe/epoch.hpp"
#include "nnet/io/kaldi/nnet1/recipe/forwarding.hpp"
// IWYU pragma: end_exports
