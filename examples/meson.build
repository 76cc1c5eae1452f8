# Builds the example programs.
executable('fashion_mnist', 'fashion_mnist/main.cpp', dependencies: [nnet_io_dep, zlib_dep])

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
