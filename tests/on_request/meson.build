# Lets `meson test` work in a build that has no tests of its own.
#
# Meson compiles every test's programs before it installs. So the tests are built in a folder inside
# this one, and only when they are asked for.
passed_on = []
foreach name : ['instruction_set', 'programs', 'fast_math', 'quick', 'optimization', 'debug', 'werror', 'only']
  passed_on += '-D@0@=@1@'.format(name, get_option(name))
endforeach
test(
  'the whole suite',
  find_program('python3', 'python', required: false, disabler: true),
  args: [files('run.py'), meson.current_build_dir() / 'build', passed_on, '--', cpp.cmd_array()],
  timeout: 0,
  verbose: true,
)
