# Tests Kaldi's file formats, which need no network header, and nnet1's layers.
foreach name : ['kaldi_models_test', 'kaldi_networks_test', 'kaldi_tables_test']
  program = executable(name, name + '.cpp', dependencies: test_dependencies, override_options: quick_options)
  test(name, program, suite: 'doctest', timeout: 300, workdir: meson.project_source_root())
endforeach
