# Builds the doctest programs.
#
# A test that is a script goes in `suite: 'toolchain'`, which ./dev runs in the native configuration
# only. It exits with 77 to say that it was skipped.

# Each entry is '<folder>/<name>_test.cpp', with a name of its own. The files of a group are joined
# into one program, so that the templates that they share are compiled once. The generic ones take
# their backend from support/backend.hpp, and are built for CUDA too.
test_groups = {
  'networks': {
    'generic': [
      'io/cslm_cases_test.cpp',
      'network/branch_test.cpp',
      'exec/fusion_test.cpp',
      'model/model_test.cpp',
      'train/heads_test.cpp',
    ],
    'cpu': [
      'examples/examples_test.cpp',
      'exec/inlined_test.cpp',
      'io/branch_files_test.cpp',
      'io/container_test.cpp',
      'io/cslm_files_test.cpp',
      'io/interchange_test.cpp',
      'io/safetensors_test.cpp',
      'model/edit_test.cpp',
      'model/frozen_test.cpp',
    ],
  },
  'kernels': {
    'generic': [
      'backend/primitives_test.cpp',
      'expr/expression_test.cpp',
    ],
    'cpu': [
      'backend/bf16_test.cpp',
      'backend/cpu_test.cpp',
      'core/thread_pool_test.cpp',
    ],
  },
  'formulas': {
    'generic': [
      'graph/derivatives_test.cpp',
      'graph/statistics_test.cpp',
      'layer/build_test.cpp',
      'layer/layer_test.cpp',
      'layer/sequence_test.cpp',
      'loss/loss_test.cpp',
      'optim/optimiser_test.cpp',
    ],
    'cpu': [
      'core/containers_test.cpp',
      'exec/random_networks_test.cpp',
      'loss/short_list_test.cpp',
      'train/cpu_guarantees_test.cpp',
    ],
  },
  'training': {
    'generic': [
      'train/backprop_test.cpp',
      'train/guards_test.cpp',
      'train/time_delay_test.cpp',
      'train/trainer_test.cpp',
    ],
    'cpu': [
      'io/checkpoint_test.cpp',
      'io/resume_test.cpp',
      'kaldi/kaldi_nnet2_test.cpp',
      'train/natural_gradient_test.cpp',
      'train/parallel_test.cpp',
      'train/schedule_test.cpp',
      'train/slips_test.cpp',
      'data/source_test.cpp',
    ],
  },
  'images': {
    'generic': [], # the first is among CUDA's own, since the generic ones are too many for one unit
    'cpu': [
      'layer/image_test.cpp',
      'layer/math_test.cpp',
      'train/image_training_test.cpp',
      'data/augmentation_test.cpp',
      'data/tables_test.cpp',
      'io/decimals_test.cpp',
      'io/index_map_test.cpp',
      'io/npy_test.cpp',
    ] + (csv_dep.found() ? ['io/csv_test.cpp'] : []),
  },
  'sequences': {
    'generic': [], # likewise
    'cpu': [
      'layer/attention_test.cpp',
      'model/int8_test.cpp',
      'model/sampler_test.cpp',
      'train/formula_cpu_test.cpp',
      'train/formula_test.cpp',
      'train/sequence_data_test.cpp',
      'train/vision_transformer_test.cpp',
    ],
  },
  'release': {
    'generic': [],
    'cpu': (on_windows ? [] : ['release/0.1/api_0_1_test.cpp']) + ['release/0.1/files_0_1_test.cpp'],
  },
}
generic_test_sources = []
foreach name, group : test_groups
  generic_test_sources += files(group['generic'])
endforeach

fs = import('fs')
unity = [find_program('python3'), files('../scripts/unity.py'), '@OUTPUT@', '@INPUT@']

# Debian's doctest has no pkg-config file.
meson.get_compiler('cpp').has_header('doctest/doctest.h', required: true)
doctest_main_dep = declare_dependency(
  compile_args: one_unit_args,
  link_with: static_library('doctest_main', 'main.cpp', build_by_default: false),
  include_directories: '.',
)

# The ranks stay on this machine: they talk through shared memory and loopback alone.
mpirun = [
  '--allow-run-as-root', '--oversubscribe',
  '--mca', 'pml', 'ob1', '--mca', 'btl', 'self,vader', '--mca', 'oob_tcp_if_include', 'lo',
]
mpirun_program = find_program('mpirun', required: false, disabler: true)
# Only the first rank prints its counts, since the ranks' lines may run into each other.
other_ranks = ['--no-colors', '--minimal']
ranks_source = files('mpi/ranks_test.cpp')
# Open MPI keeps memory to the end, and takes its own locks in any order.
ranks_environment = ['ASAN_OPTIONS=detect_leaks=0', 'TSAN_OPTIONS=detect_deadlocks=0']

if get_option('cuda') != 'off'
  subdir('cuda')
  subdir_done()
endif

if meson.get_compiler('cpp').get_id() == 'clang'
  subdir('fuzz')
endif
if get_option('fuzz')
  subdir_done()
endif

test_dependencies = [doctest_main_dep, nnet_io_dep, csv_dep]
if cpp.get_id() == 'emscripten'
  subdir('wasm')
  subdir('platform')
  subdir_done()
endif
if mpi_dep.found()
  test_dependencies += mpi_dep # for all, so that clang-tidy can check them as one
  ranks = executable('ranks_test', ranks_source, dependencies: test_dependencies, override_options: quick_options)
  foreach count : [2, 4]
    test(
      f'@count@ ranks',
      mpirun_program,
      args: [mpirun, '-n', '1', ranks, '--no-colors', ':', '-n', (count - 1).to_string(), ranks, other_ranks],
      env: ranks_environment,
      suite: 'doctest',
      timeout: 300,
    )
  endforeach
else
  test('ranks, without MPI', find_program('sh'), args: ['-c', 'exit 77'])
endif

allocations = static_library('allocations', 'support/allocations.cpp', dependencies: nnet_dep)
foreach name, group : test_groups
  sources = group['generic'] + group['cpu']
  program = executable(
    name + '_tests',
    custom_target(input: sources, output: name + '_tests.cpp', command: unity),
    link_with: allocations,
    dependencies: test_dependencies,
    override_options: name == 'kernels' ? [] : quick_options,
  )
  test(name, program, suite: 'doctest', timeout: 600, workdir: meson.project_source_root())

  # For `./dev test FILE`, and for clang-tidy.
  foreach source : sources
    executable(fs.stem(source), source, link_with: allocations, dependencies: test_dependencies, build_by_default: false)
  endforeach
endforeach

if on_windows # that file never changes
  test('the interface of 0.1, which calls mkdtemp', find_program('sh'), args: ['-c', 'exit 77'])
endif
if not csv_dep.found()
  test('CSV files, without libcsv', find_program('sh'), args: ['-c', 'exit 77'])
endif

subdir('platform')
subdir('kaldi')
