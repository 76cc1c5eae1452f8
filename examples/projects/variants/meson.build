# One source and a list give one program for each variant of a model.
project('variants', 'cpp', default_options: ['cpp_std=c++20', 'optimization=2'])

nnet = dependency('nnet')

variants = {
  'shallow': {'depth': 1, 'width': 16, 'activation': 'tanh'},
  'deep': {'depth': 3, 'width': 8, 'activation': 'relu'},
}

foreach name, variant : variants
  arguments = ['-march=native']
  foreach key, value : variant
    arguments += '-DVARIANT_@0@=@1@'.format(key.to_upper(), value)
  endforeach
  executable(name, 'main.cpp', cpp_args: arguments, dependencies: nnet)
endforeach
