// Brings in protozero, or says how to get it.
#pragma once

// clang-format off
#if !__has_include(<protozero/pbf_reader.hpp>)
#error "nnet needs protozero for ONNX and TensorBoard files. Debian: libprotozero-dev, Homebrew and vcpkg: protozero"
#endif
// clang-format on

// IWYU pragma: begin_exports
#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
// IWYU pragma: end_exports
