# Gives `program_dep`, which nnet's own programs link so that they speak UTF-8 on Windows.
program_dep = declare_dependency()
if on_windows
  program_dep = declare_dependency(
    sources: [
      files('utf8_console.cpp'),
      import('windows').compile_resources('program.rc', depend_files: 'program.manifest', include_directories: '.'),
    ],
  )
endif
