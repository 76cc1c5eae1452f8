// Bounds the values that a file may call for without holding them.
#pragma once

#include <cstddef>
#include <string_view>

#include "nnet/core/error.hpp"
#include "nnet/core/extent.hpp"

namespace nnet::detail::ark {

/// No data stands behind the sizes in a prototype or a config, so a slip of the keyboard could take
/// all the memory. Each array is counted here before it is made.
class allowance {
public:
    allowance(std::size_t most, std::string_view name) : most_{most}, name_{name} {}

    void take(shape size) {
        if (size.columns != 0 && size.rows > (most_ - taken_) / size.columns)
            fail("an array of ", size, " takes the model past ", name_, " of ", most_, " values");
        taken_ += size.size();
    }

private:
    std::size_t most_;
    std::size_t taken_ = 0;
    std::string_view name_;
};

/// The default of `initial_options::max_values`: 4 GiB of floats.
inline constexpr std::size_t max_initial_values = std::size_t{1} << 30U;

} // namespace nnet::detail::ark
