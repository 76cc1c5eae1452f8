# Builds the host harness, on which a plain C++ compiler runs CUDA source, and tests it.
#
# List `cuda_host_dep` before `nnet_dep`: its headers must be found first.

cuda_host_includes = include_directories('include')
cuda_host_libraries = [dependency('boost', modules: ['context']), dependency('threads')]
cuda_host_args = ['-Wno-unknown-pragmas'] # for `#pragma unroll`
cuda_host_test_sources = ['harness_test.cpp', 'cublas_test.cpp', 'graph_test.cpp', 'runtime_test.cpp']

# Thrust is all that the harness takes from the toolkit.
cuda_host_nvcc = find_program('nvcc', required: false)
cuda_host_has_thrust = false
if cuda_host_nvcc.found()
  cuda_host_cccl = fs.parent(cuda_host_nvcc.full_path()) / '../include/cccl'
  cuda_host_has_thrust = fs.is_dir(cuda_host_cccl)
endif
if cuda_host_has_thrust
  cuda_host_args += [
    '-isystem' + cuda_host_cccl,
    '-DTHRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP',
    '-DCCCL_DISABLE_FP16_SUPPORT', # or it includes the real runtime's headers
    '-fno-sanitize=null', # its element references bind null pointers to empty tags
  ]
  cuda_host_test_sources += 'thrust_test.cpp'
endif

cuda_host_sources = [
  'src/block.cpp',
  'src/call.cpp',
  'src/capture.cpp',
  'src/copy.cpp',
  'src/cublas_matmul.cpp',
  'src/cublas_objects.cpp',
  'src/device.cpp',
  'src/event.cpp',
  'src/fiber.cpp',
  'src/graph.cpp',
  'src/launch.cpp',
  'src/memory.cpp',
  'src/rounding.cpp',
  'src/stream.cpp',
  'src/warp.cpp',
]
cuda_host_dep = declare_dependency(
  include_directories: cuda_host_includes,
  compile_args: cuda_host_args,
  dependencies: cuda_host_libraries,
  link_with: static_library(
    'cuda_host',
    custom_target(input: cuda_host_sources, output: 'cuda_host.cpp', command: unity),
    include_directories: [cuda_host_includes, 'src'],
    dependencies: cuda_host_libraries,
    override_options: ['optimization=1'], # every thread of every kernel goes through it
  ),
)

test(
  'cuda_host',
  executable(
    'cuda_host_tests',
    custom_target(input: cuda_host_test_sources, output: 'cuda_host_tests.cpp', command: unity),
    dependencies: [cuda_host_dep, doctest_main_dep],
  ),
  suite: 'doctest',
)

# File by file, for clang-tidy and for `./dev test cuda-host FILE`.
static_library(
  'cuda_host_by_file',
  cuda_host_sources,
  include_directories: cuda_host_includes,
  dependencies: cuda_host_libraries,
  build_by_default: false,
)
foreach source : cuda_host_test_sources
  executable(fs.stem(source), source, dependencies: [cuda_host_dep, doctest_main_dep], build_by_default: false)
endforeach
