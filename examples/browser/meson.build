# Builds index.html, one file that holds the page and its program.
browser_page = executable(
  'index',
  'main.cpp',
  name_suffix: 'html',
  dependencies: nnet_dep,
  link_args: [
    '--shell-file', meson.current_source_dir() / 'page.html',
    '-sSINGLE_FILE', # a page that is opened from a disk may fetch nothing
    '-sENVIRONMENT=web',
    '-sALLOW_MEMORY_GROWTH',
    '-sEXPORTED_RUNTIME_METHODS=HEAPF32,UTF8ToString,getExceptionMessage',
    '--no-entry',
  ],
  link_depends: 'page.html',
)
