# Registers the tests of MPI between two hosts, which two_hosts.py makes.
hosts_dependencies = [nnet_io_dep, dependency('ompi-c', include_type: 'system')]
python = find_program('python3')

distributed = executable(
  'distributed',
  '../../examples/distributed/main.cpp',
  dependencies: [hosts_dependencies, dependency('zlib')],
)
test(
  'a run that survives',
  python,
  args: [files('long_run.py'), distributed],
  env: {'PYTHONPATH': meson.project_source_root() / 'tests/mpi'},
  suite: 'short',
  timeout: 600,
)
alias_target('short', distributed)

ranks = executable(
  'ranks_test',
  '../mpi/ranks_test.cpp',
  '../main.cpp',
  include_directories: '..',
  dependencies: hosts_dependencies,
  override_options: 'optimization=0',
)
test('4 ranks on 2 hosts', python, args: [files('ranks.py'), ranks], suite: 'doctest', timeout: 600)
