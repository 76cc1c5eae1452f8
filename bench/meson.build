# Builds the programs that `./dev bench` times, and `scaling` and `threads`, which time themselves.
executable('peak', 'peak.cpp', dependencies: nnet_dep)
executable('scaling', 'scaling.cpp', dependencies: nnet_dep)
executable('step', 'step.cpp', dependencies: nnet_dep)
executable('threads', 'threads.cpp', dependencies: [nnet_dep, zlib_dep])
