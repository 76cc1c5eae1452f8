# The same program, for CMake and an installed nnet.
cmake_minimum_required(VERSION 3.16)
project(processors LANGUAGES CXX)

find_package(nnet REQUIRED)
add_executable(processors main.cpp)
target_link_libraries(processors PRIVATE nnet::nnet)
nnet_dispatched_sources(processors learner.cpp)
