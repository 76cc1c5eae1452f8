// Runs the CUDA tests on a GPU. Where there is none, it says so and exits with 77, for "skipped".
#define DOCTEST_CONFIG_IMPLEMENT
#include <cuda_runtime.h>
#include <doctest/doctest.h>

#include <iostream>

int main(int argc, char** argv) {
    int devices = 0;
    const cudaError_t status = cudaGetDeviceCount(&devices);
    if (status == cudaErrorInsufficientDriver || status == cudaErrorNoDevice) {
        std::cout << "skipped: " << cudaGetErrorString(status) << '\n';
        return 77;
    }
    return doctest::Context{argc, argv}.run();
}
