# Tests the `nnet` program, and checks the files that nnet exchanges against the real tools.
test(
  'nnet',
  script_runner,
  args: ['-B', files('program.py'), nnet_program],
  suite: on_windows ? 'examples' : 'toolchain',
  timeout: 300,
)
if on_windows
  subdir_done()
endif

test(
  'math layers',
  with_peers,
  args: ['onnx onnxruntime', files('math_layers.py'), nnet_program],
  suite: 'toolchain',
  timeout: 300,
)

bridge = executable('bridge', 'bridge.cpp', include_directories: '..', dependencies: nnet_io_dep, override_options: quick_options)
foreach tool, modules : {'pytorch': 'torch safetensors', 'onnx': 'onnx onnxruntime safetensors'}
  test(
    tool,
    with_peers,
    args: [modules, files('against_' + tool + '.py'), nnet_program, bridge],
    suite: 'toolchain',
    timeout: 300,
  )
endforeach

importing = {
  'onnx_rules': ['', []],
  'onnx_random': ['', []],
  'onnx_refusals': ['', []],
  'onnx_nodes': ['', []],
  'onnx_models': ['torch onnxscript', ['--'] + toolchain_compiler],
}
foreach name, needs : importing
  test(
    name,
    with_peers,
    args: ['onnx onnxruntime ' + needs[0], files(name + '.py'), nnet_program] + needs[1],
    suite: 'toolchain',
    timeout: 1200,
  )
endforeach

foreach name, source : {'images': 'image_bridge', 'attention': 'attention_bridge', 'losses': 'loss_bridge'}
  program = executable(source, source + '.cpp', dependencies: nnet_io_dep, override_options: quick_options)
  test(
    name,
    with_peers,
    args: ['torch safetensors onnx onnxruntime', files(name + '.py'), nnet_program, program],
    suite: 'toolchain',
    timeout: 300,
  )
endforeach
