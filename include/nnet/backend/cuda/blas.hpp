// Matrix products through cuBLASLt.
//
// cuBLAS is column-major, and a row-major matrix read that way is its own transpose. So C = A B is
// asked for as C' = B' A', with each row stride as the leading dimension, and nothing is copied.
#pragma once

#include <cublasLt.h>
#include <cuda_bf16.h>

#include <algorithm>
#include <array>
#include <bit>
#include <compare>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>

#include "nnet/backend/backend.hpp"
#include "nnet/backend/cuda/blas_epilogue.hpp"
#include "nnet/backend/cuda/command.hpp"
#include "nnet/backend/cuda/device.hpp"
#include "nnet/backend/cuda/memory.hpp"
#include "nnet/backend/cuda/queue.hpp"
#include "nnet/backend/cuda/status.hpp"

namespace nnet::detail::gpu {

/// The largest power of two, up to cuBLAS's limit of 256, that divides a size or an address.
inline std::uint32_t alignment_of(std::uintptr_t bytes) {
    return std::uint32_t{1} << std::countr_zero(bytes | 256U);
}

inline std::uint32_t alignment_of(const void* address) {
    return alignment_of(reinterpret_cast<std::uintptr_t>(address));
}

/// One row-major view, as cuBLAS sees it.
struct blas_matrix {
    std::size_t rows;
    std::size_t columns;
    std::size_t leading;
    std::uint32_t alignment; ///< Of every column, in bytes. No load is wider than 16.
    cudaDataType_t type;

    template <class T>
    explicit blas_matrix(matrix_view<T> view)
        : rows{view.columns()}, columns{view.rows()}, leading{view.stride()},
          alignment{
              std::min({alignment_of(view.data()), alignment_of(view.stride() * sizeof(T)), 16U})},
          type{std::same_as<T, const __nv_bfloat16> ? CUDA_R_16BF : CUDA_R_32F} {}

    friend auto operator<=>(const blas_matrix&, const blas_matrix&) = default;
};

/// All that the choice of an algorithm depends on.
struct blas_problem {
    std::array<blas_matrix, 3> matrices; ///< cuBLAS's A, B, and C, which is also its D.
    std::array<cublasOperation_t, 2> operations;
    cublasLtEpilogue_t epilogue;
    std::uint32_t bias_alignment; ///< The heuristic reads it off the pointer.

    friend auto operator<=>(const blas_problem&, const blas_problem&) = default;
};

/// The descriptors and the algorithm for one problem.
class blas_plan {
public:
    blas_plan(cublasLtHandle_t handle, const blas_problem& problem, nnet::precision precision,
              std::size_t workspace_bytes, const float* bias)
        : handle_{handle}, workspace_bytes_{workspace_bytes} {
        if (problem.matrices[0].type == CUDA_R_16BF)
            precision = precision::fp32; // nothing to round
        constexpr std::array types{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32,
                                   CUBLAS_COMPUTE_32F_FAST_16BF};
        operation_ =
            create<owned_operation>("cublasLtMatmulDescCreate", cublasLtMatmulDescCreate,
                                    types.at(static_cast<std::size_t>(precision)), CUDA_R_32F);
        set(CUBLASLT_MATMUL_DESC_TRANSA, problem.operations[0]);
        set(CUBLASLT_MATMUL_DESC_TRANSB, problem.operations[1]);
        set(CUBLASLT_MATMUL_DESC_EPILOGUE, problem.epilogue);
        if (bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
        for (std::size_t i = 0; const blas_matrix& matrix : problem.matrices)
            layouts_.at(i++) = create<owned_layout>(
                "cublasLtMatrixLayoutCreate", cublasLtMatrixLayoutCreate, matrix.type, matrix.rows,
                matrix.columns, static_cast<std::int64_t>(matrix.leading));
        choose_algorithm(problem);
    }

    [[nodiscard]] bool possible() const { return found_ > 0; }
    [[nodiscard]] bool uses_workspace() const { return choice_.workspaceSize > 0; }

    /// A call of this plan. It has no padding, because commands are compared as bytes.
    struct call {
        blas_plan* plan;
        const void* a;
        const void* b;
        float* c;
        const float* bias;
        float* workspace; ///< Null if the plan uses none.
        float alpha;
        float beta;
    };

    static void issue(const command& /*self*/, const std::byte* arguments, cudaStream_t stream) {
        const auto given = from_bytes<call>(arguments);
        blas_plan& plan = *given.plan;
        if (given.bias != nullptr) plan.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, given.bias);
        const auto& [a, b, c] = plan.layouts_;
        check(cublasLtMatmul(plan.handle_, plan.operation_.get(), &given.alpha, given.a, a.get(),
                             given.b, b.get(), &given.beta, given.c, c.get(), given.c, c.get(),
                             &plan.choice_.algo, given.workspace,
                             given.workspace == nullptr ? 0 : plan.workspace_bytes_, stream),
              "cublasLtMatmul");
    }

private:
    using owned_operation = owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
    using owned_layout = owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
    using owned_preference = owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

    template <class Value>
    void set(cublasLtMatmulDescAttributes_t attribute, const Value& value) {
        check(cublasLtMatmulDescSetAttribute(operation_.get(), attribute,
                                             static_cast<const void*>(&value), sizeof(Value)),
              "cublasLtMatmulDescSetAttribute");
    }

    void choose_algorithm(const blas_problem& problem) {
        const auto preference = create<owned_preference>("cublasLtMatmulPreferenceCreate",
                                                         cublasLtMatmulPreferenceCreate);
        const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
            check(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value,
                                                       sizeof(value)),
                  "cublasLtMatmulPreferenceSetAttribute");
        };
        prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{workspace_bytes_});
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.matrices[0].alignment);
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.matrices[1].alignment);
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.matrices[2].alignment);
        prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.matrices[2].alignment);
        const auto& [a, b, c] = layouts_;
        const cublasStatus_t status =
            cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), a.get(), b.get(), c.get(),
                                           c.get(), preference.get(), 1, &choice_, &found_);
        if (status == CUBLAS_STATUS_NOT_SUPPORTED)
            found_ = 0;
        else
            check(status, "cublasLtMatmulAlgoGetHeuristic");
    }

    cublasLtHandle_t handle_;
    std::size_t workspace_bytes_;
    owned_operation operation_;
    std::array<owned_layout, 3> layouts_;
    cublasLtMatmulHeuristicResult_t choice_{};
    int found_ = 0;
};

class blas {
public:
    /// A workspace has the size that NVIDIA recommends for the device.
    explicit blas(const queue& stream)
        : workspace_bytes_{std::size_t{stream.limits().major >= 9 ? 32U : 4U} << 20U},
          handle_{create<owned_handle>("cublasLtCreate", cublasLtCreate)} {}

    /// Returns false, having done nothing, if cuBLAS has no algorithm with that epilogue. The
    /// factors hold floats, or bf16.
    template <class T>
    bool multiply(queue& stream, factor<T> a, factor<T> b, const blas_epilogue& form) {
        if (alignment_of(form.bias) < 16) return false;
        const auto operation = [](factor<T> side) {
            return side.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
        };
        const blas_problem problem{
            {blas_matrix{b.view}, blas_matrix{a.view}, blas_matrix{form.out}},
            {operation(b), operation(a)},
            form.bias == nullptr ? CUBLASLT_EPILOGUE_DEFAULT : CUBLASLT_EPILOGUE_BIAS,
            alignment_of(form.bias)};
        blas_plan& plan = plans_
                              .try_emplace(problem, handle_.get(), problem,
                                           stream.where().precision, workspace_bytes_, form.bias)
                              .first->second;
        if (!plan.possible()) return false;
        // The gradient of a weight, whose left factor is transposed, runs beside other products.
        scratch_buffer& room = workspaces_.at(a.transposed ? 1 : 0);
        const std::size_t words = plan.uses_workspace() ? workspace_bytes_ / sizeof(float) : 0;
        const blas_plan::call call{&plan,
                                   b.view.data(),
                                   a.view.data(),
                                   form.out.data(),
                                   form.bias,
                                   words == 0 ? nullptr : room.get<float>(stream.where(), words),
                                   1,
                                   form.adds ? 1.F : 0.F};
        stream.submit({.issue = blas_plan::issue, .size = sizeof(call)},
                      [&](std::byte* to, footprint memory) {
                          copy_leaves(call, to);
                          memory.reads(region::of(a.view));
                          memory.reads(region::of(b.view));
                          memory.reads(region::of(form.bias, form.out.columns()));
                          memory.writes(region::of(form.out));
                          memory.writes(region::of(call.workspace, words));
                      });
        return true;
    }

private:
    using owned_handle = owned<cublasLtHandle_t, cublasLtDestroy>;

    std::size_t workspace_bytes_;
    std::array<scratch_buffer, 2> workspaces_;
    owned_handle handle_;
    std::map<blas_problem, blas_plan> plans_;
};

} // namespace nnet::detail::gpu
