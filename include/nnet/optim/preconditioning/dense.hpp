// The two decompositions of small symmetric matrices that the preconditioners need, from Eigen.
#pragma once

// clang-format off
#if !__has_include(<Eigen/Core>) && !__has_include(<eigen3/Eigen/Core>)
#error "nnet needs Eigen for natural gradient. Debian: libeigen3-dev, Homebrew and conda-forge: eigen, vcpkg: eigen3"
#endif
// clang-format on

#if defined(__CUDACC__) && !defined(EIGEN_NO_CUDA)
#define EIGEN_NO_CUDA // it stays on the host
#endif

// GCC 12 warns wrongly of the intrinsics that Eigen uses. At -O2 it would also leave the loop of
// plane rotations, which is most of an eigenproblem's work, without vectors.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#pragma GCC diagnostic ignored "-Wuninitialized"
#if __has_include(<Eigen/Core>)
#include <Eigen/Householder>
#else
#include <eigen3/Eigen/Householder>
#endif
#pragma GCC push_options
#ifndef __NVCC__
#pragma GCC optimize("vect-cost-model=dynamic")
#endif
#endif
#if __has_include(<Eigen/Core>)
#include <Eigen/Eigenvalues> // with Cholesky
#else
#include <eigen3/Eigen/Eigenvalues>
#endif
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC pop_options
#pragma GCC diagnostic pop
#endif

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nnet/core/matrix.hpp"

// These are templates so that a program compiles only what it calls.
namespace nnet::detail {

template <class T>
auto as_eigen(const matrix<T>& symmetric) {
    using dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
    const auto size = static_cast<Eigen::Index>(symmetric.rows());
    return dense{Eigen::Map<const dense>{symmetric.data(), size, size}};
}

/// Replaces a symmetric matrix with its eigenvectors, one to a row, and gives their values, the
/// largest first. It gives none if it fails.
template <class T>
std::vector<T> diagonalise(matrix<T>& symmetric) {
    using dense = decltype(as_eigen(symmetric));
    const Eigen::SelfAdjointEigenSolver<dense> solver{as_eigen(symmetric)};
    if (solver.info() != Eigen::Success) return {};
    const std::size_t size = symmetric.rows();
    std::vector<T> values(size);
    for (std::size_t i = 0; i < size; ++i) {
        values[size - 1 - i] = solver.eigenvalues().data()[i];
        std::copy_n(solver.eigenvectors().data() + i * size, size,
                    symmetric.row(size - 1 - i).begin());
    }
    return values;
}

/// Replaces a symmetric matrix with its inverse. Returns whether it was positive definite.
template <class T>
bool invert(matrix<T>& symmetric) {
    using dense = decltype(as_eigen(symmetric));
    const Eigen::LLT<dense> factors{as_eigen(symmetric)};
    if (factors.info() != Eigen::Success) return false;
    dense inverse = dense::Identity(factors.rows(), factors.rows());
    factors.solveInPlace(inverse);
    std::copy_n(inverse.data(), symmetric.size(), symmetric.data());
    return true;
}

} // namespace nnet::detail
