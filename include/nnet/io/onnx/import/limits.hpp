// Bounds the work and the memory that a file can cause.
#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <utility>

#include "nnet/core/error.hpp"

namespace nnet::detail::importing {

inline constexpr std::size_t max_elements = std::size_t{1} << 30U;
inline constexpr std::size_t max_rank = 12;
inline constexpr std::size_t max_nodes = std::size_t{1} << 17U;

/// Throws for a shape that is over the limits.
inline std::size_t size_of(std::span<const std::size_t> shape) {
    if (shape.size() > max_rank)
        fail("a tensor has ", shape.size(), " axes, over the limit of ", max_rank);
    std::size_t size = 1;
    bool is_empty = false;
    for (const std::size_t extent : shape) {
        is_empty = is_empty || extent == 0;
        if (extent > max_elements / size)
            fail("a tensor has more elements than the limit of ", max_elements);
        size *= extent == 0 ? 1 : extent;
    }
    return is_empty ? 0 : size;
}

/// While it lives, its thread may compute so many constants and indices.
class work_limit {
public:
    explicit work_limit(std::size_t numbers) : outer_{std::exchange(left(), numbers)} {}
    work_limit(const work_limit&) = delete;
    work_limit& operator=(const work_limit&) = delete;
    ~work_limit() { left() = outer_; }

    /// Comes before each allocation whose size a file decides.
    static void spend(std::size_t numbers) {
        if (numbers > left())
            fail("the file's constants and indices take more work than the limit allows");
        left() -= numbers;
    }

private:
    static std::size_t& left() {
        thread_local std::size_t numbers = std::numeric_limits<std::size_t>::max();
        return numbers;
    }

    std::size_t outer_;
};

} // namespace nnet::detail::importing
