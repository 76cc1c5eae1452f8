// Shadows the backend's header of the same name, which gives the contracts and fragment layouts.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>

namespace nnet::detail::gpu {

std::byte* shared_memory();
std::uint32_t to_tf32(float value);
void mma_tf32(float (&d)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);
void mma_bf16(float (&d)[4], const std::uint32_t (&a)[4], const std::uint32_t (&b)[2]);

} // namespace nnet::detail::gpu
