// Uses the public CUDA interface of release 0.1. Never change it: see ../README.md.
#include <doctest/doctest.h>

#include <concepts>
#include <nnet/cuda.hpp>
#include <nnet/nnet.hpp>
#include <vector>

TEST_CASE("release 0.1: the CUDA backend and its matrices") {
    static_assert(std::derived_from<nnet::device_error, nnet::error>);
    const nnet::cuda gpu{
        nnet::cuda_options{.device = 0, .stream = nullptr, .precision = nnet::precision::tf32}};
    CHECK(gpu.options().precision == nnet::precision::tf32);
    CHECK(!gpu.description().empty());

    const nnet::matrix<float> values{{1, 2}, {3, 4}};
    const nnet::device_matrix copy{gpu, values};
    nnet::device_matrix<float> zeros{gpu, copy.rows(), copy.columns()};
    gpu.synchronise();
    CHECK(nnet::to_host(gpu, copy) == values);
    CHECK(nnet::to_host(gpu, zeros.view())(1, 1) == 0);
    CHECK(zeros.shape().size() == copy.flat().size());

    using network = nnet::sequential<nnet::input<2>, nnet::split<nnet::affine<1>, nnet::affine<2>>>;
    nnet::model<network, nnet::cuda> model{nnet::seed{1}, gpu};
    model.place(nnet::head{1}, nnet::cuda{});
    CHECK(model.backend(nnet::head{1}).options().precision == nnet::precision::fp32);
}
