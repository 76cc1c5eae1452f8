// Implements the warp's collectives: its barrier, shuffles and matrix products.
#include "block.hpp"

#include <nnet/backend/cuda/intrinsics.hpp>

#include <stdexcept>

namespace cuda_host::detail {
namespace {

struct shuffle_operands {
    std::uint64_t value;
    unsigned operand;
    unsigned width;
    std::uint64_t result;
};

/// The warp is cut into groups of `width` lanes. A lane that looks past the end of its group gets
/// its own value; an index wraps instead.
unsigned source_lane(shuffle_mode mode, unsigned lane, unsigned operand, unsigned width) {
    const unsigned first = lane / width * width;
    if (mode == shuffle_mode::index) return first + operand % width;
    const unsigned offset = operand % warp_lanes;
    const unsigned source = mode == shuffle_mode::butterfly ? lane ^ offset : lane + offset;
    return source < first + width ? source : lane;
}

template <shuffle_mode Mode>
void exchange(const warp_operands& lanes) {
    for (unsigned lane = 0; lane < warp_lanes; ++lane) {
        auto* const own = static_cast<shuffle_operands*>(lanes[lane]);
        if (own == nullptr) continue;
        const auto* const source = static_cast<const shuffle_operands*>(
            lanes[source_lane(Mode, lane, own->operand, own->width)]);
        own->result = source != nullptr ? source->value : ~std::uint64_t{0};
    }
}

struct fragments {
    float* d;
    const std::uint32_t* a;
    const std::uint32_t* b;
};

/// Tensor cores ignore the low 13 bits of a TF32 operand.
template <std::size_t PerRegister>
float element(std::uint32_t bits, std::size_t half) {
    if (PerRegister == 1) return std::bit_cast<float>(bits & 0xFFFFE000U);
    return std::bit_cast<float>(half == 0 ? bits << 16 : bits & 0xFFFF0000U);
}

/// The TF32 and bf16 layouts are the same when the inner dimension is counted in registers.
template <std::size_t PerRegister>
void multiply(const warp_operands& lanes) {
    constexpr std::size_t inner = 8 * PerRegister;
    float a[16][inner];
    float b[inner][8];
    for (std::size_t lane = 0; lane < warp_lanes; ++lane) {
        const auto& own = *static_cast<const fragments*>(lanes[lane]);
        for (std::size_t half = 0; half < PerRegister; ++half) {
            const auto k = [&](std::size_t part) {
                return (lane % 4 + 4 * part) * PerRegister + half;
            };
            for (std::size_t i = 0; i < 4; ++i)
                a[lane / 4 + i % 2 * 8][k(i / 2)] = element<PerRegister>(own.a[i], half);
            for (std::size_t i = 0; i < 2; ++i)
                b[k(i)][lane / 4] = element<PerRegister>(own.b[i], half);
        }
    }
    float product[16][8] = {};
    for (std::size_t row = 0; row < 16; ++row)
        for (std::size_t k = 0; k < inner; ++k)
            for (std::size_t column = 0; column < 8; ++column)
                product[row][column] += a[row][k] * b[k][column];
    for (std::size_t lane = 0; lane < warp_lanes; ++lane)
        for (std::size_t i = 0; i < 4; ++i)
            static_cast<fragments*>(lanes[lane])->d[i] +=
                product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
}

constexpr collective warp_barrier{"__syncwarp", [](const warp_operands&) {}};
constexpr collective tf32_product{"mma_tf32", multiply<1>};
constexpr collective bf16_product{"mma_bf16", multiply<2>};
constexpr std::array shuffles{collective{"__shfl_sync", exchange<shuffle_mode::index>},
                              collective{"__shfl_xor_sync", exchange<shuffle_mode::butterfly>},
                              collective{"__shfl_down_sync", exchange<shuffle_mode::down>}};

} // namespace

std::uint64_t shuffle_bits(shuffle_mode mode, unsigned mask, std::uint64_t bits, unsigned operand,
                           int width) {
    shuffle_operands own{bits, operand, static_cast<unsigned>(width), 0};
    if (!std::has_single_bit(own.width) || own.width > warp_lanes)
        throw std::logic_error{"a shuffle's width must be a power of two, at most 32"};
    meet(shuffles[static_cast<std::size_t>(mode)], mask & existing_lanes(), &own);
    return own.result;
}

} // namespace cuda_host::detail

using namespace cuda_host::detail;

void __syncwarp(unsigned mask) { meet(warp_barrier, mask & existing_lanes(), nullptr); }

void nnet::detail::gpu::mma_tf32(float (&d)[4], const std::uint32_t (&a)[4],
                                 const std::uint32_t (&b)[2]) {
    fragments own{d, a, b};
    meet(tf32_product, full_warp, &own);
}

void nnet::detail::gpu::mma_bf16(float (&d)[4], const std::uint32_t (&a)[4],
                                 const std::uint32_t (&b)[2]) {
    fragments own{d, a, b};
    meet(bf16_product, full_warp, &own);
}
