// The CPU backend: vector kernels in single precision, on the calling thread or on a pool.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "nnet/backend/backend.hpp"
#include "nnet/core/error.hpp"
#include "nnet/core/thread_pool.hpp"

// nvcc does not know `#pragma GCC unroll`, but passes it on to the host's compiler, which does.
#ifdef __NVCC__
#pragma nv_diagnostic push
#pragma nv_diag_suppress 1675
#endif
#include "nnet/backend/cpu/highway.hpp"
#include "nnet/backend/cpu/kernels.hpp"
#ifdef __NVCC__
#pragma nv_diagnostic pop
#endif

namespace nnet::inline NNET_ISA {

/// Gives the same bits with any number of threads. Denormals count as zero inside its calls.
class cpu {
public:
    using scalar = float;

    /// Works on the calling thread.
    cpu() = default;

    /// The pool must outlive this backend and its copies.
    explicit cpu(thread_pool& pool) : kernels_{&pool} {}

    /// What the compiler's flags allowed: "AVX-512", "AVX2", "SSE", "NEON" or "portable".
    [[nodiscard]] static constexpr std::string_view instruction_set() {
        return detail::instruction_set_name();
    }

    [[nodiscard]] std::size_t threads() const { return kernels_.threads(); }

    [[nodiscard]] std::string description() const {
        return detail::text("cpu (", instruction_set(), ", ", threads(),
                            threads() == 1 ? " thread)" : " threads)");
    }

private:
    template <class Backend>
    friend auto& detail::kernels_of(Backend& backend);

    static_assert(detail::primitives<detail::cpu_kernels>);
    detail::cpu_kernels kernels_;
};

} // namespace nnet::inline NNET_ISA
