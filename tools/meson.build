# Builds the programs that come with the library.
assert(dependency('CLI11', required: false).found(), advice['CLI11'])
assert(cpp.has_header('protozero/pbf_reader.hpp'), advice['protozero'])

# The program runs on any x86-64 processor, and `run` picks its vectors there: see dispatch.hpp.
any_processor = []
run_builds = []
if cpp.get_id() == 'gcc' and host_machine.cpu_family() == 'x86_64'
  any_processor = ['-march=x86-64']
  # Each level, with a macro that tells whether this machine has it.
  levels = {'x86-64': '__SSE2__', 'x86-64-v3': '__AVX2__', 'x86-64-v4': '__AVX512VL__', 'cooperlake': '__AVX512BF16__'}
  native_macros = run_command(cpp.cmd_array(), '-march=native', '-dM', '-E', '-xc++', '/dev/null', check: false).stdout()
  level_here = ''
  foreach level, macro : levels
    level_here = native_macros.contains(macro) ? level : level_here
  endforeach
  foreach level, macro : levels
    run_builds += static_library(
      'nnet_run_' + level,
      'cli/run.cpp',
      cpp_args: ['-march=' + level, '-fwhole-program', '-fno-lto', '-fno-ipa-icf'],
      dependencies: nnet_io_dep,
      override_options: level == level_here ? [] : quick_options,
    )
  endforeach
else
  run_builds += static_library('nnet_run', 'cli/run.cpp', dependencies: nnet_io_dep)
endif

# Importing is always optimised. The rest is a library, so that of two copies of an inline function
# the linker meets the optimised one first.
nnet_commands = static_library(
  'nnet_commands',
  'cli/main.cpp',
  cpp_args: any_processor + one_unit_args,
  dependencies: [nnet_io_dep, dependency('CLI11')],
  override_options: quick_options,
)
nnet_program = executable(
  'nnet',
  'cli/importing.cpp',
  cpp_args: any_processor,
  link_with: [nnet_commands, run_builds],
  dependencies: [nnet_io_dep, program_dep, dependency('CLI11')],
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

test(
  'program_levels',
  toolchain_python,
  args: [files('../tests/toolchain/program_levels.py'), nnet_program, '--', toolchain_compiler],
  suite: 'toolchain',
  timeout: 300,
)

if on_windows # Kaldi's programs serve its shell scripts
  subdir_done()
endif
subdir('kaldi')

test(
  'limits',
  toolchain_python,
  args: [files('../tests/io/limits.py'), nnet_program, meson.current_build_dir() / 'kaldi'],
  depends: kaldi_links,
  suite: 'examples',
  timeout: 300,
)
