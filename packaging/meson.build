# Says what `meson install` puts in place: the headers, and what finds them for pkg-config and CMake.
install_subdir('../include/nnet', install_dir: get_option('includedir'))
install_data('../LICENSE', install_dir: get_option('datadir') / 'doc/nnet')

pkgconfig = import('pkgconfig')
pkgconfig_folder = get_option('datadir') / 'pkgconfig'
pkgconfig.generate(
  name: 'nnet',
  description: 'Header-only C++20 library of neural networks',
  requires_private: 'libhwy', # for its headers: nothing is linked
  extra_cflags: '-pthread',
  libraries: '-pthread',
  install_dir: pkgconfig_folder,
)
pkgconfig.generate(
  name: 'nnet-io',
  description: 'nnet with its safetensors, PyTorch and ONNX files',
  requires: ['nnet', 'nlohmann_json'],
  install_dir: pkgconfig_folder,
)

cmake_folder = get_option('prefix') / get_option('datadir') / 'cmake/nnet'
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
