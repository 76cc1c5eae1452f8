// Measures one core's fp32 multiply-add peak, and prints it in GFLOP/s as the last line.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <iostream>
#include <nnet/backend/cpu/highway.hpp>
#include <utility>

namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> tag;
// Enough independent sums to cover the latency of every FMA unit, few enough to stay in registers.
constexpr std::size_t chains = HWY_ARCH_X86 ? 12 : 20;
constexpr std::size_t iterations = std::size_t{1} << 21;
constexpr int samples = 20;

// Read and written around the timed loop, so that the compiler can neither fold nor drop it.
const volatile float opaque = 0.5F;
volatile float sink = 0;

// The sums are a pack, not an array, so they are unrolled and in registers at -O2.
void multiply_add(auto... sums) {
    const auto half = hn::Set(tag, opaque);
    for (std::size_t i = 0; i < iterations; ++i) ((sums = hn::MulAdd(sums, half, half)), ...);
    sink = (hn::GetLane(hn::SumOfLanes(tag, sums)) + ...);
}

template <std::size_t... Chain>
double sample_gigaflops(std::index_sequence<Chain...> /*chains*/) {
    const auto start = std::chrono::steady_clock::now();
    multiply_add(hn::Set(tag, opaque + static_cast<float>(Chain))...);
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    return static_cast<double>(2 * hn::Lanes(tag) * chains * iterations) / time.count();
}

} // namespace

int main() {
    double best = 0;
    for (int i = 0; i < samples; ++i)
        best = std::max(best, sample_gigaflops(std::make_index_sequence<chains>{}));
    std::cout << "FMA peak with " << hwy::TargetName(HWY_STATIC_TARGET) << ", in GFLOP/s:\n"
              << best << '\n';
}
