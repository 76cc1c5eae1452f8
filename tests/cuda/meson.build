# Builds the backend-generic tests and CUDA's own, either with nvcc or for the host harness.

cuda_test_sources = files(
  'files_test.cpp',
  'kernels_test.cpp',
  'narrow_test.cpp',
  'placement_test.cpp',
  'step_test.cpp',
  '../layer/attention_test.cpp',
  '../layer/image_test.cpp',
  '../layer/math_test.cpp',
  '../train/formula_test.cpp',
  '../train/sequence_data_test.cpp',
  '../release/0.1/cuda_0_1_test.cpp',
)
harness_only_sources = files(
  'calls_test.cpp',
  'nvidia_rules_test.cpp',
)
gpu_step_source = files('../../bench/gpu_step.cpp')
python = find_program('python3')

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
  gpu_main_dep = declare_dependency(
    link_with: static_library('gpu_main', 'gpu_main.cpp', dependencies: on_harness),
    include_directories: '..',
    dependencies: on_harness,
  )
  test_programs = []
  foreach name, unit : units
    program = executable(name + '_tests', unit, dependencies: gpu_main_dep)
    test_programs += program
    test(name + '_on_host', program, suite: 'doctest', timeout: 900, workdir: meson.project_source_root())
  endforeach

  test('the GPU run, rehearsed', python, args: ['-B', files('rehearsal/rehearse.py'), test_programs], timeout: 300)

  # For `./dev test cuda-host FILE`, and for clang-tidy.
  foreach source : generic_test_sources + cuda_test_sources
    executable(fs.stem(source), source, dependencies: gpu_main_dep, build_by_default: false)
  endforeach

  if mpi_dep.found()
    foreach source : ranks_source + files('nccl_test.cpp')
      program = executable(fs.stem(source), source, dependencies: [gpu_main_dep, mpi_dep])
      test(fs.stem(source) + ' on 2 ranks', mpirun_program, args: [mpirun, '-n', '1', program, '--no-colors', ':', '-n', '1', program, other_ranks], env: ranks_environment, suite: 'doctest', timeout: 300)
    endforeach
  endif

  subdir('planted/nnet/backend/cuda')
  planted = executable(
    'planted_faults',
    ['kernels_test.cpp', planted_headers],
    include_directories: 'planted',
    dependencies: gpu_main_dep,
  )
  foreach fault, test_case : {
    'a removed barrier': 'rows are reduced by teams of every size',
    'a wrong leading dimension': 'a product follows the strides of its views',
  }
    test('the harness catches ' + fault, find_program('planted_fault.sh'), args: [planted, test_case])
  endforeach

  # For `./dev gpu --rehearse`, and for clang-tidy, which cannot read nvcc's commands.
  executable('gpu_step', gpu_step_source, dependencies: on_harness, build_by_default: false)
  subdir_done()
endif

# nvcc is called directly, because Meson would take .cpp files for plain C++.
nvcc = find_program('nvcc')
nvcc_compile = [
  '-x', 'cu', '-std=c++20', '--expt-relaxed-constexpr',
  '-gencode=arch=compute_80,code=[sm_80,sm_90,compute_80]', # one pass of the slow front end
  '--compress-mode=speed', '-Xfatbin=--compress-all',
  '-Xcompiler=-Wall,-Wextra,-Wconversion', '--Werror=all-warnings',
  '-Xcompiler=--param=ggc-min-heapsize=2097152', # see the project's meson.build
  '-Xptxas=--warn-on-spills,--warning-as-error',
  '-I' + meson.project_source_root() / 'include',
  '-I' + meson.project_source_root() / 'tests',
  '-I' + meson.current_source_dir(),
  '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
]
# The programs look for cuBLAS in this toolkit, and then where another machine would have its own.
nvcc_link = [
  '-arch=sm_80', '@INPUT@', '-lcublasLt', '-lcublas', '-o', '@OUTPUT@',
  '-Xlinker=--enable-new-dtags,-rpath,@0@:/usr/local/cuda/lib64'.format(fs.parent(fs.parent(nvcc.full_path())) / 'lib64'),
]

# narrow_test.cpp's oracle has a tile of rows for every multiprocessor to compute, hence -O1. It
# sets the level of the host code only.
generic_flags = ['-DNNET_TEST_CUDA']
own_flags = ['-DNNET_TEST_CUDA', '-O1']
gpu_main = custom_target(
  input: 'gpu_main.cpp',
  output: 'gpu_main.o',
  depfile: 'gpu_main.d',
  command: [nvcc, nvcc_compile],
)

# Each program's source and flags. Those of one test file are for `./dev test cuda FILE`.
programs = {
  'generic_tests': [units['generic'], generic_flags],
  'own_tests': [units['own'], own_flags],
  'gpu_step': [gpu_step_source, ['-O2', '-DNNET_KEEP_NVCC_WARNINGS']],
}
foreach source : generic_test_sources + cuda_test_sources
  programs += {fs.stem(source): [source, source in cuda_test_sources ? own_flags : generic_flags]}
endforeach

bundled = []
built = {}
foreach name, recipe : programs
  object = custom_target(
    input: recipe[0],
    output: '@BASENAME@.o',
    depfile: '@BASENAME@.d',
    command: [python, files('checked_nvcc.py'), nvcc, nvcc_compile, recipe[1]],
  )
  program = custom_target(
    input: name == 'gpu_step' ? [object] : [gpu_main, object],
    output: name,
    command: [nvcc, nvcc_link],
  )
  built += {name: program}
  if not name.endswith('_test')
    bundled += program
  endif
endforeach

bundle_folder = meson.project_build_root() / 'bundle'
custom_target(
  input: bundled,
  output: 'bundle_size.txt',
  command: [find_program('bundle.sh'), bundle_folder, '@INPUT@'],
  capture: true,
  build_by_default: true,
  build_always_stale: true, # Ninja does not know of the folder
)
test('generic_on_gpu', find_program('env'), args: bundle_folder / 'generic_tests', suite: 'doctest', timeout: 300, workdir: meson.project_source_root())
test('own_on_gpu', find_program('env'), args: built['own_tests'], suite: ['doctest', 'short'], timeout: 300, workdir: meson.project_source_root())

# These two have every family of kernels.
alias_target('short', built['own_tests'], built['gpu_step'])
