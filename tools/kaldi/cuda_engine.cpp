// Compiles every nnet1 layer for CUDA.
#include <memory>
#include <optional>

#include "engines.hpp"
#include "nnet/cuda.hpp"
#include "nnet/io/kaldi/nnet1/recipe/engine_on.hpp"

tools::engine tools::cuda_engine(const nnet::kaldi::nnet1::description& model, nnet::seed origin,
                                 bool required) {
    std::optional<nnet::cuda> backend;
    try {
        backend.emplace();
    } catch (const nnet::device_error&) {
        if (required) throw;
        return nullptr;
    }
    return std::make_unique<nnet::kaldi::nnet1::engine_on<nnet::cuda>>(model, origin, *backend);
}
