# Tests `nnet codegen --embed`: on emulated boards with -Donly=embedded, and else on the desktop.
# The writers call the command's own code, so that the boards need no `nnet` program.
python = find_program('python3')
writers = {}
foreach name : ['spotters', 'zoo']
  writers += {name: executable(name, name + '.cpp', dependencies: nnet_io_dep, override_options: quick_options, build_by_default: name == 'zoo' or get_option('only') != '')}
endforeach

if get_option('only') != ''
  alias_target('short', writers['spotters'])
  foreach name, builds : {
    'short': ['spotters', 'm4:-O2', 'm3:-Os'],
    'cores': ['spotters', 'm7:-O3', 'm0:-Os', 'm4:-Os', 'm4:-O0', 'm4:-Ofast'],
    'layers': ['zoo', 'm4:-O2', 'm0:-Os'],
  }
    args = ['-B', files('board.py')]
    foreach word : builds
      args += writers.get(word, word)
    endforeach
    test('cortex-m, ' + name, python, args: args + ['--'], suite: name, verbose: true, timeout: 900)
  endforeach
  subdir_done()
endif

compiler = ['--'] + toolchain_compiler
test('embedded', python, args: ['-B', files('desktop.py'), writers['zoo'], compiler], suite: 'toolchain', timeout: 900)
test('embed command', python, args: ['-B', files('command.py'), nnet_program, compiler], suite: 'toolchain')
test(
  'embedded from PyTorch',
  with_peers,
  args: ['torch onnx', files('from_pytorch.py'), nnet_program, compiler],
  suite: 'toolchain',
  timeout: 900,
)
