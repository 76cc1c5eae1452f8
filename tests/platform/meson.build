# Builds the suite 'short': the few tests by which CI checks a platform.

platform_sources = ['networks_test.cpp', 'system_test.cpp']
platform_tests = executable(
  'platform_tests',
  custom_target(input: platform_sources, output: 'platform_tests.cpp', command: unity),
  dependencies: test_dependencies,
  override_options: quick_options,
)
test('platform', platform_tests, suite: ['doctest', 'short'], timeout: 600)
alias_target('short', platform_tests, get_variable('browser_page', []))

# For clang-tidy.
foreach source : platform_sources
  executable(fs.stem(source), source, dependencies: test_dependencies, build_by_default: false)
endforeach

if on_windows and meson.is_cross_build()
  test(
    'mingw',
    find_program('python3'),
    args: [files('../toolchain/mingw.py'), '--', cpp.cmd_array(), get_option('cpp_args')],
    timeout: 300,
  )
endif
