# Builds one doctest program for each folder of tests.
#
# A test that is a script goes in `suite: 'toolchain'`, which ./dev runs in the native configuration
# only. It exits with 77 to say that it was skipped.

# Each entry is '<folder>/<name>_test.cpp'.
test_sources = [
]

# Debian's doctest has no pkg-config file.
meson.get_compiler('cpp').has_header('doctest/doctest.h', required: true)
doctest_main_dep = declare_dependency(
  link_with: static_library('doctest_main', 'main.cpp'),
  include_directories: '.',
)

sources_by_folder = {}
foreach source : test_sources
  folder = source.split('/')[0]
  sources_by_folder += {folder: sources_by_folder.get(folder, []) + [source]}
endforeach

foreach folder, sources : sources_by_folder
  program = executable(folder + '_tests', sources, dependencies: [doctest_main_dep, nnet_io_dep])
  test(folder, program, suite: 'doctest', timeout: 300)
endforeach
