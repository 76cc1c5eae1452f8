# Builds the programs that come with the library.
nnet_program = executable(
  'nnet',
  'cli/main.cpp',
  dependencies: [nnet_io_dep, dependency('CLI11')],
  override_options: quick_options,
  install: true,
)
test(
  'codegen',
  toolchain_python,
  args: [files('../tests/toolchain/codegen.py'), nnet_program, '--', toolchain_compiler],
  suite: 'toolchain',
  timeout: 900,
)

subdir('kaldi')

test(
  'limits',
  toolchain_python,
  args: [files('../tests/io/limits.py'), nnet_program, meson.current_build_dir() / 'kaldi'],
  depends: kaldi_links,
  suite: 'examples',
  timeout: 300,
)
