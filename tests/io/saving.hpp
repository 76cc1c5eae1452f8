// Models to and from the bytes of a safetensors file.
#pragma once

#include <sstream>
#include <string>

#include "nnet/io/safetensors.hpp"

namespace io_test {

std::string saved(const auto& source) {
    std::ostringstream out;
    nnet::save(source, out);
    return out.str();
}

template <class Model>
Model loaded(const std::string& bytes) {
    std::istringstream in{bytes};
    return nnet::load<Model>(in);
}

} // namespace io_test
