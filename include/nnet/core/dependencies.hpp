// Says how to get Boost and Highway, if the compiler cannot find them.
#pragma once

// clang-format off
#if !__has_include(<boost/hana.hpp>)
#error "nnet needs the headers of Boost. Debian: libboost-dev, Homebrew: boost, vcpkg: boost-hana boost-crc boost-mp11, conda-forge: libboost-headers"
#endif

#if !__has_include(<hwy/highway.h>)
#error "nnet needs Highway. Debian: libhwy-dev, Homebrew: highway, vcpkg: highway[contrib], conda-forge: libhwy"
#endif
// clang-format on
