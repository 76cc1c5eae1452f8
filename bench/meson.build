# Builds the programs that `./dev bench` times.
executable('peak', 'peak.cpp', dependencies: nnet_dep)
