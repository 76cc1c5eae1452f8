// Sets a thread's rules for rounding and subnormal numbers to those of IEEE 754, and back.
#pragma once

// MinGW's FE_DFL_ENV leaves the rules of SSE as they are.
#if defined(__MINGW32__) && defined(__SSE__)
#include <xmmintrin.h>
#else
#include <cfenv>
#endif

namespace nnet::detail {

class float_rules {
public:
#if defined(__MINGW32__) && defined(__SSE__)
    void use_defaults() {
        before_ = _mm_getcsr();
        _mm_setcsr(_MM_MASK_MASK);
    }
    void restore() const { _mm_setcsr(before_); }

private:
    unsigned before_ = 0;
#else
    void use_defaults() {
        std::fegetenv(&before_);
        std::fesetenv(FE_DFL_ENV);
    }
    void restore() const { std::fesetenv(&before_); }

private:
    std::fenv_t before_{};
#endif
};

} // namespace nnet::detail
