# Gives nnet::nnet and nnet::io to a project that uses FetchContent or add_subdirectory. It builds
# and installs nothing: nnet's own build is Meson's.
cmake_minimum_required(VERSION 3.16...3.31)
project(nnet LANGUAGES CXX)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  message(STATUS "To install nnet or run its tests, use Meson: see docs/installing.md")
endif()

include(packaging/nnet-targets.cmake)
nnet_define_targets("${PROJECT_SOURCE_DIR}/include" GLOBAL)
if(nnet_MISSING)
  message(FATAL_ERROR "${nnet_MISSING}")
elseif(nnet_io_MISSING)
  message(STATUS "nnet::io will not compile: ${nnet_io_MISSING}")
endif()
