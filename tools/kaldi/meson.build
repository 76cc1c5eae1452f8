# Builds one program, and a link to it under each of Kaldi's names.
kaldi_program = executable(
  'nnet-kaldi',
  'command_line.cpp',
  'main.cpp',
  dependencies: [nnet_dep, dependency('CLI11')],
)

kaldi_links = []
foreach name : ['nnet-concat', 'nnet-copy', 'nnet-info', 'nnet-initialize']
  kaldi_links += custom_target(
    output: name,
    command: [find_program('ln'), '-sf', 'nnet-kaldi', '@OUTPUT@'],
    depends: kaldi_program,
    build_by_default: true,
  )
endforeach

test(
  'kaldi_programs',
  find_program('python3'),
  args: [files('../../tests/kaldi/programs.py'), meson.current_build_dir()],
  depends: kaldi_links,
  suite: 'examples',
  timeout: 300,
)
