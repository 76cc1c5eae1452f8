// Keeps subnormal numbers while a file is read or written.
#pragma once

#include "nnet/system/float_rules.hpp"

namespace nnet::detail {

/// A program that is linked with -ffast-math starts with the processor set to take subnormal
/// numbers for zero, which would change them in any conversion, to and from text too. For as long
/// as this object lives, its thread computes by the default rules of IEEE 754.
class keep_subnormals {
public:
    keep_subnormals() : flushing_{flushes()} {
        if (flushing_) rules_.use_defaults();
    }
    keep_subnormals(const keep_subnormals&) = delete;
    keep_subnormals& operator=(const keep_subnormals&) = delete;
    ~keep_subnormals() {
        if (flushing_) rules_.restore();
    }

private:
    static bool flushes() {
        const volatile float least_normal = 0x1p-126F;
        const volatile float half = least_normal / 2;
        return half == 0;
    }

    bool flushing_;
    float_rules rules_;
};

} // namespace nnet::detail
