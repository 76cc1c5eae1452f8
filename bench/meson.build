# Builds, on request, the programs that `./dev bench` times and those that time themselves.
eigen_dep = dependency('eigen3', include_type: 'system')
benchmarks = []
foreach name, libraries : {
  'classify': [nnet_io_dep],
  'decode': [nnet_io_dep],
  'embed': [nnet_io_dep],
  'growth': [],
  'loaded': [],
  'peak': [],
  'products': [dependency('dl')],
  'scaling': [],
  'step': [],
  'threads': [zlib_dep],
}
  benchmarks += executable(name, name + '.cpp', dependencies: [nnet_dep, libraries], build_by_default: false)
endforeach

# GCC 12 warns of its own AVX-512 intrinsics, as Eigen calls them.
benchmarks += executable(
  'latency',
  'latency.cpp',
  cpp_args: meson.get_compiler('cpp').get_id() == 'gcc' ? ['-Wno-uninitialized', '-Wno-maybe-uninitialized'] : [],
  dependencies: [nnet_dep, eigen_dep],
  build_by_default: false,
)

foreach name : host_machine.cpu_family() == 'x86_64' ? ['peak', 'step'] : []
  benchmarks += executable(
    name + '_avx2',
    name + '.cpp',
    cpp_args: '-march=x86-64-v3',
    dependencies: nnet_dep,
    build_by_default: false,
  )
endforeach
alias_target('benchmarks', benchmarks)
