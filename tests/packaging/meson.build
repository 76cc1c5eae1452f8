# Registers the tests of the ways into a user's build. They drive the compiler themselves.
foreach name : ['cmake_checkout', 'installed', 'missing_libraries']
  test(
    name,
    find_program('python3'),
    args: [files('../toolchain' / name + '.py'), '--', cpp.cmd_array()],
    suite: 'short',
    timeout: 900,
  )
endforeach
run_target('short', command: 'true') # there is nothing to build first
