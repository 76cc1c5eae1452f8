# Registers the tests that drive the compiler themselves, as a user's own build would.

toolchain_python = find_program('python3')
toolchain_compiler = meson.get_compiler('cpp').cmd_array()
with_peers = find_program('with_peers.sh')

# Each entry is a test's name, then its script and the script's own arguments.
toolchain_tests = {
  'compile_cost': ['compile_cost.py'],
  'compile_errors': ['compile_errors.py'],
  'small_stack': ['small_stack.py'],
  'mixed_flags': ['mixed_flags.py'],
  'installed': ['installed.py'],
  'subproject_git': ['subproject.py', 'git'],
  'subproject_archive': ['subproject.py', 'archive'],
  'headers_alone': ['headers_alone.py'],
  'docs': ['docs.py'],
  'docs_cuda': ['docs.py', '--cuda'],
}

foreach name, command : toolchain_tests
  test(
    name,
    toolchain_python,
    args: [files(command[0]), command.get(1, []), '--', toolchain_compiler],
    suite: 'toolchain',
    timeout: 900,
    # It measures CPU time, which a busy core beside it inflates, so it runs last and alone.
    is_parallel: name != 'compile_cost',
    priority: name == 'compile_cost' ? -2 : -1,
  )
endforeach
