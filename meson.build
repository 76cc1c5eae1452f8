# Declares the header-only library and, with -Dheaders_only=false, its tests, examples and benchmarks.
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

# The options without which nnet fails to build, or to run rightly. nnet-targets.cmake has them too.
cpp = meson.get_compiler('cpp')
on_windows = host_machine.system() == 'windows'
platform_args = []
platform_link_args = []
if cpp.get_argument_syntax() == 'msvc'
  platform_args = ['/bigobj', '/utf-8']
elif on_windows and cpp.get_id() == 'gcc'
  # MinGW's GCC does not align its stack for AVX.
  platform_args = ['-Wa,-muse-unaligned-vector-move', '-Wa,-mbig-obj']
elif cpp.get_id() == 'emscripten'
  # By default a throw ends the program. A project may have chosen another cure.
  if not ' '.join(get_option('cpp_args')).contains('exceptions')
    platform_link_args = ['-fwasm-exceptions']
  endif
  platform_args = ['-msimd128'] + platform_link_args
endif

# nnet needs these libraries' headers, and links none of them.
advice = import('keyval').load(files('packaging/dependencies.txt'))
headers_of = {}
foreach name, header : {'boost': 'boost/hana.hpp', 'libhwy': 'hwy/highway.h', 'nlohmann_json': 'nlohmann/json.hpp'}
  found = dependency(name, required: false, allow_fallback: true)
  if found.found()
    headers_of += {name: found.partial_dependency(compile_args: true, includes: true)}
  elif cpp.has_header(header)
    headers_of += {name: declare_dependency()}
  endif
endforeach
assert('boost' in headers_of, advice['Boost'])
assert('libhwy' in headers_of, advice['hwy'])

nnet_dep = declare_dependency(
  include_directories: 'include',
  compile_args: platform_args,
  link_args: platform_link_args,
  dependencies: [
    headers_of['boost'],
    headers_of['libhwy'],
    # In a browser, threads are the project's choice: a page needs special HTTP headers for them.
    cpp.get_id() == 'emscripten' ? [] : dependency('threads'),
  ],
)
if 'nlohmann_json' in headers_of
  nnet_io_dep = declare_dependency(dependencies: [nnet_dep, headers_of['nlohmann_json']])
else
  message(advice['nlohmann_json']) # a project that saves no models can do without
  nnet_io_dep = dependency('', required: false)
endif

meson.override_dependency('nnet', nnet_dep)
meson.override_dependency('nnet-io', nnet_io_dep)

if meson.is_subproject()
  subdir_done()
endif

subdir('packaging')
developing = not get_option('headers_only') or get_option('cuda') != 'off' or get_option('fuzz')
if not developing and not get_option('cli')
  subdir('tests/on_request')
  subdir_done()
endif
assert(nnet_io_dep.found(), advice['nlohmann_json'])

# The kernels' own tests are always optimised. The rest take a third of the time without, so the
# everyday build leaves their optimised form to the other configurations.
quick_options = get_option('quick') ? ['optimization=0'] : []
# For a large unit that exports nothing but main. MinGW would give each inline function sections of
# its own, which without optimisation are too many for binutils 2.40.
one_unit_args = on_windows and cpp.get_id() == 'gcc' ? ['-fwhole-program', '-fno-ipa-icf'] : []
subdir('tools/windows')
if not developing
  subdir('tools')
  subdir('tests/on_request')
  subdir_done()
endif

if get_option('only') != ''
  subdir('tests' / get_option('only'))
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

if cpp.get_id() == 'emscripten'
  subdir('examples/browser')
endif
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
  # Runs a script that tests programs.
  script_runner = find_program(on_windows and meson.is_cross_build() ? 'scripts/platforms/wine_python' : 'python3')
  if not on_windows
    subdir('bench')
  endif
  subdir('examples')
  subdir('tools')
  subdir('tests/interchange')
  subdir('tests/embedded')
endif
