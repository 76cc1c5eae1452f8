# Builds the programs that `./dev bench` times, and `scaling` and `threads`, which time themselves.
executable('peak', 'peak.cpp', dependencies: nnet_dep)
executable('scaling', 'scaling.cpp', dependencies: nnet_dep)
executable('step', 'step.cpp', dependencies: nnet_dep)
executable('threads', 'threads.cpp', dependencies: [nnet_dep, zlib_dep])

# It compiles every nnet1 layer, so it is built only on request: `ninja -C build bench/loaded`.
executable('loaded', 'loaded.cpp', dependencies: nnet_dep, build_by_default: false)
