# One program that runs on any x86-64 processor, with the widest vectors that it has.
project('processors', 'cpp', default_options: ['cpp_std=c++20', 'optimization=2'])

nnet = dependency('nnet')
cpp = meson.get_compiler('cpp')

# Of an inline function that several objects have, such as one of std::vector's, a linker keeps one
# copy. If that is the copy for AVX-512, an old processor stops at it. So each build of the model is
# linked by itself first, and all its names but one are then made private.
builds = []
foreach name, level : {'baseline': 'x86-64', 'avx2': 'x86-64-v3', 'avx512': 'x86-64-v4'}
  entry = 'make_' + name + '_learner'
  compiled = static_library(
    name,
    'learner.cpp',
    cpp_args: ['-march=' + level, '-DMAKE_LEARNER=' + entry, cpp.get_supported_arguments('-fno-gnu-unique')],
    dependencies: nnet,
    override_options: 'b_lto=false',
  )
  linked = custom_target(
    input: compiled,
    output: name + '_linked.o',
    command: [find_program('ld'), '-r', '--force-group-allocation', '--whole-archive', '@INPUT@', '-o', '@OUTPUT@'],
  )
  builds += custom_target(
    input: linked,
    output: name + '.o',
    command: [find_program('objcopy'), '--keep-global-symbol', entry, '@INPUT@', '@OUTPUT@'],
  )
endforeach

executable('processors', 'main.cpp', builds, dependencies: dependency('threads'))
