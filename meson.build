# Declares the header-only library and, unless it is a subproject, its tests, examples and benchmarks.
project(
  'nnet',
  'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0.1',
  default_options: [
    'cpp_std=c++20',
    'optimization=2',
    'debug=false',
    'warning_level=2',
    'werror=true',
  ],
)

# Project arguments reach our own targets only: a parent project chooses its own flags.
instruction_set_args = {
  'native': ['-march=native'],
  'avx512': ['-march=x86-64-v4'],
  'avx2': ['-march=x86-64-v3'],
  'portable': [],
}[get_option('instruction_set')]
add_project_arguments('-Wconversion', instruction_set_args, language: 'cpp')
if meson.get_compiler('cpp').get_id() == 'gcc'
  # GCC spends a seventh of its time on our templates collecting garbage. This waits for 2 GiB.
  add_project_arguments('--param=ggc-min-heapsize=2097152', language: 'cpp')
endif
if get_option('fast_math')
  # Clang 19 takes -Ofast, but warns that it means -O3 -ffast-math.
  fast_math_args = ['-Ofast']
  if meson.get_compiler('cpp').get_id() == 'clang'
    fast_math_args += '-Wno-deprecated-ofast'
  endif
  add_project_arguments(fast_math_args, language: 'cpp')
  add_project_link_arguments(fast_math_args, language: 'cpp')
endif

nnet_dep = declare_dependency(
  include_directories: 'include',
  dependencies: [
    dependency('boost'),
    # Static dispatch needs Highway's headers, not its library.
    dependency('libhwy').partial_dependency(compile_args: true, includes: true),
    dependency('threads'),
  ],
)
nnet_io_dep = declare_dependency(
  dependencies: [
    nnet_dep,
    # A project that saves no models need not have it.
    dependency(
      'nlohmann_json',
      required: not meson.is_subproject() and not get_option('headers_only'),
      disabler: true,
    ),
  ],
)

meson.override_dependency('nnet', nnet_dep)
meson.override_dependency('nnet-io', nnet_io_dep)

if meson.is_subproject()
  subdir_done()
endif

subdir('packaging')
if get_option('headers_only')
  subdir_done()
endif

# With a header of its own, which only programs that want it include.
mpi_dep = dependency('', required: false)
if not meson.is_cross_build()
  mpi_dep = dependency('ompi-c', required: false, include_type: 'system')
endif

# Only <nnet/io/csv.hpp> needs libcsv, which has no pkg-config file. Cross and CUDA builds may lack it.
csv_dep = meson.get_compiler('cpp').find_library(
  'csv',
  required: not meson.is_cross_build() and get_option('cuda') == 'off',
)

subdir('tests')
if get_option('cuda') != 'off'
  subdir('tools/kaldi')
  subdir_done()
endif

if get_option('fuzz')
  subdir_done()
endif

subdir('tests/toolchain')
if get_option('programs')
  zlib_dep = dependency('zlib')
  subdir('bench')
  subdir('examples')
  subdir('tools')
  subdir('tests/interchange')
endif
