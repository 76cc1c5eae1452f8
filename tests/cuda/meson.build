# Builds the backend-generic tests and CUDA's own, either with nvcc or for the host harness.

cuda_test_sources = generic_test_sources + files(
  'files_test.cpp',
  'kernels_test.cpp',
  'narrow_test.cpp',
  'step_test.cpp',
)
gpu_step_source = files('../../bench/gpu_step.cpp')

if get_option('cuda') == 'host'
  subdir('host')
  on_harness = declare_dependency(
    compile_args: ['-DNNET_TEST_CUDA', '-DNNET_TEST_CUDA_HOST'],
    dependencies: [cuda_host_dep, nnet_io_dep],
  )
  harness_tests = executable(
    'harness_tests',
    cuda_test_sources + ['calls_test.cpp'],
    dependencies: [on_harness, doctest_main_dep],
  )
  test('cuda_on_host', harness_tests, suite: 'doctest', timeout: 900)

  subdir('planted/nnet/backend/cuda')
  planted = executable(
    'planted_faults',
    ['kernels_test.cpp', planted_headers],
    include_directories: 'planted',
    dependencies: [on_harness, doctest_main_dep],
  )
  foreach fault, test_case : {
    'a removed barrier': 'rows are reduced by teams of every size',
    'a wrong leading dimension': 'a product follows the strides of its views',
  }
    test('the harness catches ' + fault, find_program('planted_fault.sh'), args: [planted, test_case])
  endforeach

  # For clang-tidy, which cannot read nvcc's commands.
  executable('gpu_step', gpu_step_source, dependencies: on_harness, build_by_default: false)
  subdir_done()
endif

# nvcc is called directly, because Meson would take .cpp files for plain C++.
nvcc = find_program('nvcc')
nvcc_compile = [
  '-x', 'cu', '-std=c++20', '--expt-relaxed-constexpr',
  '-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]', # one pass of the slow front end
  '-Xcompiler=-Wall,-Wextra,-Wconversion', '--Werror=all-warnings',
  '-Xptxas=--warn-on-spills,--warning-as-error',
  '-I' + meson.project_source_root() / 'include',
  '-I' + meson.project_source_root() / 'tests',
  '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
]

nvcc_programs = {}
foreach name, program : {
  'gpu_tests': {'sources': cuda_test_sources + files('gpu_main.cpp'), 'flags': ['-DNNET_TEST_CUDA']},
  'gpu_step': {'sources': gpu_step_source, 'flags': ['-O2', '-DNNET_KEEP_NVCC_WARNINGS']},
}
  objects = []
  foreach source : program['sources']
    objects += custom_target(
      input: source,
      output: '@BASENAME@.o',
      depfile: '@BASENAME@.d',
      # This test's oracle has a tile of rows for every multiprocessor to compute.
      command: [nvcc, nvcc_compile, program['flags'], import('fs').stem(source) == 'narrow_test' ? ['-O2'] : []],
    )
  endforeach
  nvcc_programs += {
    name: custom_target(
      input: objects,
      output: name,
      command: [nvcc, '-arch=sm_80', '@INPUT@', '-lcublasLt', '-lcublas', '-o', '@OUTPUT@'],
      build_by_default: true,
    ),
  }
endforeach
# Meson 1.0 runs a custom target only as another program's argument.
test('cuda_on_gpu', find_program('env'), args: nvcc_programs['gpu_tests'], suite: 'doctest', timeout: 300)
