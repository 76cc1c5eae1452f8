# Says what `meson install` puts in place: the headers, and what finds them for pkg-config and CMake.
install_subdir('../include/nnet', install_dir: get_option('includedir'))
install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/nnet')

pkgconfig = import('pkgconfig')
pkgconfig_folder = get_option('datadir') / 'pkgconfig'
thread_args = cpp.get_id() == 'emscripten' or cpp.get_argument_syntax() == 'msvc' ? [] : ['-pthread']
# Where a library is there as bare headers, pkg-config must not ask for its file.
described = {}
foreach name : ['libhwy', 'nlohmann_json']
  bare = name in headers_of and not dependency(name, required: false, method: 'pkg-config').found()
  described += {name: bare ? [] : [name]}
endforeach
pkgconfig.generate(
  name: 'nnet',
  description: 'Header-only C++20 library of neural networks',
  requires_private: described['libhwy'], # for its headers: nothing is linked
  extra_cflags: platform_args + thread_args,
  libraries: platform_link_args + thread_args,
  install_dir: pkgconfig_folder,
)
pkgconfig.generate(
  name: 'nnet-io',
  description: 'nnet with its safetensors, PyTorch and ONNX files',
  requires: ['nnet'] + described['nlohmann_json'],
  install_dir: pkgconfig_folder,
)

cmake_folder = get_option('prefix') / get_option('datadir') / 'cmake/nnet'
install_data('nnet-targets.cmake', 'nnet-dispatch.cmake', 'dependencies.txt', install_dir: cmake_folder)
foreach name : ['nnet-config.cmake', 'nnet-config-version.cmake']
  configure_file(
    input: name + '.in',
    output: name,
    configuration: {
      'cmake_folder': cmake_folder,
      'include_folder': get_option('prefix') / get_option('includedir'),
      'version': meson.project_version(),
      'major': meson.project_version().split('.')[0],
    },
    install_dir: cmake_folder,
  )
endforeach
