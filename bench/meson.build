# Builds the programs that `./dev bench` times, and `scaling`, which times itself.
executable('peak', 'peak.cpp', dependencies: nnet_dep)
executable('scaling', 'scaling.cpp', dependencies: nnet_dep)
executable('step', 'step.cpp', dependencies: nnet_dep)
