# Builds the programs that come with the library.
assert(dependency('CLI11', required: false).found(), advice['CLI11'])
assert(cpp.has_header('protozero/pbf_reader.hpp'), advice['protozero'])

# Running and importing are always optimised. The rest is a library, so that of two copies of an
# inline function the linker meets the optimised one first.
nnet_commands = static_library(
  'nnet_commands',
  'cli/main.cpp',
  dependencies: [nnet_io_dep, dependency('CLI11')],
  override_options: quick_options,
)
nnet_program = executable(
  'nnet',
  'cli/run.cpp',
  'cli/importing.cpp',
  link_with: nnet_commands,
  dependencies: [nnet_io_dep, dependency('CLI11')],
  install: true,
)
if not developing
  subdir_done()
endif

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
