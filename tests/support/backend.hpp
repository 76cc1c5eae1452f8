// Names the backend that the generic tests run on: the CPU, or CUDA under NNET_TEST_CUDA.
#pragma once

#ifdef NNET_TEST_CUDA
#include <nnet/cuda.hpp>
#else
#include <nnet/backend/cpu/cpu.hpp>
#endif

namespace test {

#ifdef NNET_TEST_CUDA
using tested = nnet::cuda;
#else
using tested = nnet::cpu;
#endif

} // namespace test
