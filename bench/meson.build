# Builds the programs that `./dev bench` times.
executable('peak', 'peak.cpp', dependencies: nnet_dep)
executable('step', 'step.cpp', dependencies: nnet_dep)
