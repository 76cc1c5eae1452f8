# Builds the libFuzzer targets as one program. Outside the `fuzz` configuration it is for clang-tidy.
fuzzer = executable(
  'fuzzer',
  'targets.cpp',
  include_directories: '..',
  link_args: '-fsanitize=fuzzer',
  dependencies: [nnet_io_dep, csv_dep, mpi_dep.partial_dependency(compile_args: true)],
  build_by_default: get_option('fuzz'),
)
fuzz_targets = ['tables', 'nnet1', 'nnet2', 'prototypes', 'configs', 'cslm', 'safetensors', 'csv', 'npy', 'onnx']
foreach target : get_option('fuzz') ? fuzz_targets : []
  test(target, find_program('python3'), args: ['-B', files('run.py'), fuzzer, target], suite: 'fuzz', timeout: 0)
endforeach
