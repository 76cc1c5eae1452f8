# One program that runs on any x86-64 processor, with the widest vectors that it has.
project('processors', 'cpp', default_options: ['cpp_std=c++20', 'optimization=2'])

nnet = dependency('nnet')

levels = {'any': []}
if meson.get_compiler('cpp').get_id() == 'gcc' and host_machine.cpu_family() == 'x86_64'
  levels = {}
  foreach level : ['x86-64', 'x86-64-v3', 'x86-64-v4', 'cooperlake']
    levels += {level: ['-march=' + level, '-fwhole-program', '-fno-lto', '-fno-ipa-icf']}
  endforeach
endif

builds = []
foreach level, flags : levels
  builds += static_library(level, 'learner.cpp', cpp_args: flags, dependencies: nnet)
endforeach
executable('processors', 'main.cpp', link_with: builds, dependencies: nnet)
