# Builds one doctest program for each test file.
#
# A test that is a script goes in `suite: 'toolchain'`, which ./dev runs in the native configuration
# only. It exits with 77 to say that it was skipped.

# Each entry is '<folder>/<name>_test.cpp', with a name of its own. The generic ones take their
# backend from support/backend.hpp, so that they can be built for CUDA too.
generic_tests = [
  'backend/primitives_test.cpp',
  'expr/expression_test.cpp',
  'io/cslm_cases_test.cpp',
  'layer/layer_test.cpp',
  'loss/loss_test.cpp',
  'network/branch_test.cpp',
  'network/fusion_test.cpp',
  'network/model_test.cpp',
  'optim/optimiser_test.cpp',
  'train/heads_test.cpp',
  'train/trainer_test.cpp',
]
generic_test_sources = files(generic_tests)
test_sources = generic_tests + [
  'backend/cpu_test.cpp',
  'core/containers_test.cpp',
  'core/thread_pool_test.cpp',
  'io/branch_files_test.cpp',
  'io/container_test.cpp',
  'io/cslm_files_test.cpp',
  'io/safetensors_test.cpp',
  'loss/short_list_test.cpp',
  'train/cpu_guarantees_test.cpp',
]

fs = import('fs')

# Debian's doctest has no pkg-config file.
meson.get_compiler('cpp').has_header('doctest/doctest.h', required: true)
doctest_main_dep = declare_dependency(
  link_with: static_library('doctest_main', 'main.cpp', build_by_default: false),
  include_directories: '.',
)

if get_option('cuda') != 'off'
  subdir('cuda')
  subdir_done()
endif

support_by_folder = {'train': ['support/allocations.cpp']}
foreach source : test_sources
  name = fs.stem(source)
  program = executable(
    name,
    source,
    support_by_folder.get(fs.parent(source), []),
    dependencies: [doctest_main_dep, nnet_io_dep],
  )
  test(name, program, suite: 'doctest', timeout: 300, workdir: meson.project_source_root())
endforeach
