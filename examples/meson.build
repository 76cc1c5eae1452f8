# Builds the example programs.
executable('fashion_mnist', 'fashion_mnist/main.cpp', dependencies: [nnet_io_dep, zlib_dep])

if mpi_dep.found()
  distributed = executable('distributed', 'distributed/main.cpp', dependencies: [nnet_io_dep, zlib_dep, mpi_dep])
  test(
    'distributed',
    find_program(meson.project_build_root() / 'readers/bin/python', 'python3'),
    args: [files('distributed/test.py'), distributed, mpirun_program.full_path(), mpirun],
    env: {'PYTHONPATH': meson.project_source_root() / 'tests/mpi'},
    suite: 'examples',
    timeout: 300,
  )
endif

language_model = executable(
  'language_model',
  'language_model/main.cpp',
  dependencies: [nnet_io_dep, dependency('CLI11'), dependency('icu-i18n'), dependency('icu-uc')],
)
test(
  'language_model',
  find_program('python3'),
  args: [files('language_model/test.py'), language_model],
  suite: 'examples',
  timeout: 300,
)

speech = executable('speech', 'speech/main.cpp', dependencies: nnet_io_dep)
test('speech', find_program('python3'), args: [files('speech/test.py'), speech], suite: 'examples', timeout: 300)

audio = executable('audio', 'audio/main.cpp', dependencies: nnet_io_dep)
test('audio', with_peers, args: ['torch safetensors', files('audio/test.py'), audio], suite: 'toolchain', timeout: 300)

foreach name : ['image', 'pendulum', 'poisson']
  program = executable(name, name / 'main.cpp', dependencies: nnet_dep)
  test(name, find_program('python3'), args: [files(name / 'test.py'), program], suite: 'examples', timeout: 300)
endforeach

table = executable('table', 'table/main.cpp', dependencies: [nnet_io_dep, csv_dep])
test('table', find_program('python3'), args: [files('table/test.py'), table], suite: 'examples', timeout: 300)

vision = executable(
  'vision',
  'vision/main.cpp',
  dependencies: [nnet_io_dep, zlib_dep, dependency('CLI11'), dependency('gdk-pixbuf-2.0', include_type: 'system')],
)
test('vision', with_peers, args: ['timm', files('vision/test.py'), vision], suite: 'toolchain', timeout: 600)

text = executable('text', 'text/main.cpp', dependencies: [nnet_io_dep, dependency('CLI11')])
test('text', with_peers, args: ['transformers', files('text/test.py'), text], suite: 'toolchain', timeout: 900)
