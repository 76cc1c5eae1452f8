# Registers the test of programs that pick their vectors at run time. It drives the compiler itself.
test(
  'dispatch',
  find_program('python3'),
  args: [files('../toolchain/dispatch.py'), '--', cpp.cmd_array()],
  suite: 'short',
  timeout: 900,
)
run_target('short', command: 'true') # there is nothing to build first
