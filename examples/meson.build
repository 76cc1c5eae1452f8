# Builds the example programs.
executable('fashion_mnist', 'fashion_mnist/main.cpp', dependencies: [nnet_io_dep, zlib_dep])
