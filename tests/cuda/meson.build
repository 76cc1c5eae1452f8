# Builds the backend-generic tests and CUDA's own, either with nvcc or for the host harness.

cuda_test_sources = files(
  'files_test.cpp',
  'kernels_test.cpp',
  'narrow_test.cpp',
  'placement_test.cpp',
  'step_test.cpp',
  '../release/0.1/cuda_0_1_test.cpp',
)
harness_only_sources = files(
  'calls_test.cpp',
)
gpu_step_source = files('../../bench/gpu_step.cpp')

if get_option('cuda') == 'host'
  cuda_test_sources += harness_only_sources
endif

# Thrust and the backend cost more to compile than most test files, so the files are joined. Two
# units keep two cores busy.
units = {}
foreach name, sources : {'generic': generic_test_sources, 'own': cuda_test_sources}
  units += {name: custom_target(input: sources, output: name + '_tests.cpp', command: unity)}
endforeach

if get_option('cuda') == 'host'
  subdir('host')
  on_harness = declare_dependency(
    compile_args: ['-DNNET_TEST_CUDA', '-DNNET_TEST_CUDA_HOST'],
    dependencies: [cuda_host_dep, nnet_io_dep],
  )
  foreach name, unit : units
    program = executable(name + '_tests', unit, dependencies: [on_harness, doctest_main_dep])
    test(name + '_on_host', program, suite: 'doctest', timeout: 900, workdir: meson.project_source_root())
  endforeach

  # For `./dev test cuda-host FILE`, and for clang-tidy.
  foreach source : generic_test_sources + cuda_test_sources
    executable(fs.stem(source), source, dependencies: [on_harness, doctest_main_dep], build_by_default: false)
  endforeach

  if mpi_dep.found()
    ranks = executable('ranks_test', ranks_source, dependencies: [on_harness, doctest_main_dep, mpi_dep])
    test('2 ranks on host', mpirun_program, args: [mpirun, '-n', '2', ranks, '--no-colors'], env: ranks_environment, suite: 'doctest', timeout: 300)
  endif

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
  '-I' + meson.current_source_dir(),
  '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
]

# narrow_test.cpp's oracle has a tile of rows for every multiprocessor to compute, hence -O2.
generic_flags = ['-DNNET_TEST_CUDA']
own_flags = ['-DNNET_TEST_CUDA', '-O2']
gpu_main = custom_target(
  input: 'gpu_main.cpp',
  output: 'gpu_main.o',
  depfile: 'gpu_main.d',
  command: [nvcc, nvcc_compile],
)

# Each program's sources, with their flags. Those of one test file are for `./dev test cuda FILE`.
programs = {
  'gpu_tests': [[units['generic'], generic_flags], [units['own'], own_flags]],
  'gpu_step': [[gpu_step_source, ['-O2', '-DNNET_KEEP_NVCC_WARNINGS']]],
}
foreach source : generic_test_sources + cuda_test_sources
  programs += {fs.stem(source): [[source, source in cuda_test_sources ? own_flags : generic_flags]]}
endforeach

nvcc_programs = {}
foreach name, parts : programs
  objects = name == 'gpu_step' ? [] : [gpu_main]
  foreach part : parts
    objects += custom_target(
      input: part[0],
      output: '@BASENAME@.o',
      depfile: '@BASENAME@.d',
      command: [nvcc, nvcc_compile, part[1]],
    )
  endforeach
  nvcc_programs += {
    name: custom_target(
      input: objects,
      output: name,
      command: [nvcc, '-arch=sm_80', '@INPUT@', '-lcublasLt', '-lcublas', '-o', '@OUTPUT@'],
      build_by_default: not name.endswith('_test'),
    ),
  }
endforeach
# Meson 1.0 runs a custom target only as another program's argument.
test('cuda_on_gpu', find_program('env'), args: nvcc_programs['gpu_tests'], suite: 'doctest', timeout: 300, workdir: meson.project_source_root())
