# Registers the tests that drive the compiler themselves, as a user's own build would.

toolchain_python = find_program('python3')
toolchain_compiler = meson.get_compiler('cpp').cmd_array()
with_peers = find_program('with_peers.sh')

# Each entry is a test's name, then its script and the script's own arguments. The long ones come
# first, so that no core idles at the end.
toolchain_tests = {
  'docs': ['docs.py'],
  'compile_cost': ['compile_cost.py'],
  'tutorial': ['tutorial.py'],
  'docs_cuda': ['docs.py', '--cuda'],
  'mixed_flags': ['mixed_flags.py'],
  'compile_errors': ['compile_errors.py'],
  'macros': ['macros.py'],
  'two_processors': ['two_processors.py'],
  'small_stack': ['small_stack.py'],
  'links': ['links.py'],
  'pytorch_names': ['pytorch_names.py'],
  'subproject': ['subproject.py'],
}

foreach name, command : toolchain_tests
  test(
    name,
    toolchain_python,
    args: [files(command[0]), command.get(1, []), '--', toolchain_compiler],
    suite: 'toolchain',
    timeout: 900,
    priority: -1,
  )
endforeach
