# A project that uses an installed nnet.
cmake_minimum_required(VERSION 3.16)
project(line CXX)

find_package(nnet REQUIRED)
add_executable(line main.cpp)
target_link_libraries(line PRIVATE nnet::nnet)
target_compile_options(line PRIVATE -march=native) # the widest vectors of this processor
