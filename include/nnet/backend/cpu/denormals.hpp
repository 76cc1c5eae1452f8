// Flushes denormal numbers to zero for a while. Many processors are ten times slower on them.
#pragma once

#include <cstdint>

#if defined(__SSE__) || defined(_M_X64)
#include <xmmintrin.h>
#endif

namespace nnet::detail {

/// Restores the thread's own mode when it ends. Nesting costs next to nothing.
class flush_denormals {
public:
    flush_denormals() : before_{read()} {
        if (!was_flushing()) write(before_ | flush_bits);
    }

    flush_denormals(const flush_denormals&) = delete;
    flush_denormals& operator=(const flush_denormals&) = delete;

    ~flush_denormals() {
        if (!was_flushing()) write(before_);
    }

private:
    [[nodiscard]] bool was_flushing() const { return (before_ & flush_bits) == flush_bits; }

#if defined(__SSE__) || defined(_M_X64)
    using control = unsigned;
    static constexpr control flush_bits = 0x8040; // MXCSR: flush results, and inputs, to zero
    static control read() { return _mm_getcsr(); }
    static void write(control mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
    using control = std::uint64_t;
    static constexpr control flush_bits = control{1} << 24U; // FPCR.FZ
    static control read() {
        control mode = 0;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void write(control mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
    using control = unsigned;
    static constexpr control flush_bits = 0;
    static control read() { return 0; }
    static void write(control /*mode*/) {}
#endif

    control before_;
};

} // namespace nnet::detail
