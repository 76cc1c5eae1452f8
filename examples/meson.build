# Builds the example programs.
plain = [nnet_dep, program_dep]
with_files = [nnet_io_dep, program_dep]

# Debian has neither for MinGW.
icu_deps = [dependency('icu-i18n', required: not on_windows), dependency('icu-uc', required: not on_windows)]
pixbuf_dep = dependency('gdk-pixbuf-2.0', required: not on_windows, include_type: 'system')

executable('fashion_mnist', 'fashion_mnist/main.cpp', dependencies: [with_files, zlib_dep])

if mpi_dep.found()
  distributed = executable('distributed', 'distributed/main.cpp', dependencies: [with_files, zlib_dep, mpi_dep])
  test(
    'distributed',
    find_program(meson.project_build_root() / 'readers/bin/python', 'python3'),
    args: [files('distributed/test.py'), distributed, mpirun_program.full_path(), mpirun],
    env: {'PYTHONPATH': meson.project_source_root() / 'tests/mpi'},
    suite: 'examples',
    timeout: 300,
  )
endif

if icu_deps[0].found()
  language_model = executable(
    'language_model',
    'language_model/main.cpp',
    dependencies: [with_files, dependency('CLI11'), icu_deps],
  )
  test(
    'language_model',
    script_runner,
    args: [files('language_model/test.py'), language_model],
    suite: 'examples',
    timeout: 300,
  )
else
  test('language_model, without ICU', find_program('sh'), args: ['-c', 'exit 77'])
endif

speech = executable('speech', 'speech/main.cpp', dependencies: with_files)
test('speech', script_runner, args: [files('speech/test.py'), speech], suite: 'examples', timeout: 300)

audio = executable('audio', 'audio/main.cpp', dependencies: with_files)
test('audio', with_peers, args: ['torch safetensors', files('audio/test.py'), audio], suite: 'toolchain', timeout: 300)

foreach name : ['image', 'pendulum', 'poisson']
  program = executable(name, name / 'main.cpp', dependencies: plain)
  test(name, script_runner, args: [files(name / 'test.py'), program], suite: 'examples', timeout: 300)
endforeach

if csv_dep.found()
  table = executable('table', 'table/main.cpp', dependencies: [with_files, csv_dep])
  test('table', script_runner, args: [files('table/test.py'), table], suite: 'examples', timeout: 300)
else
  test('table, without libcsv', find_program('sh'), args: ['-c', 'exit 77'])
endif

if pixbuf_dep.found()
  vision = executable(
    'vision',
    'vision/main.cpp',
    dependencies: [with_files, zlib_dep, dependency('CLI11'), pixbuf_dep],
  )
  test('vision', with_peers, args: ['timm', files('vision/test.py'), vision], suite: 'toolchain', timeout: 600)
else
  test('vision, without gdk-pixbuf', find_program('sh'), args: ['-c', 'exit 77'])
endif

text = executable('text', 'text/main.cpp', dependencies: [with_files, dependency('CLI11')])
test('text', with_peers, args: ['transformers', files('text/test.py'), text], suite: 'toolchain', timeout: 900)
