# Builds one program, and a link to it under each of Kaldi's names. In a build for CUDA, or for its
# host harness, they are made only on request, and honour --use-gpu.
kaldi_by_default = get_option('cuda') == 'off'
kaldi_sources = ['command_line.cpp', 'cpu_engine.cpp', 'main.cpp', 'nnet2_engine.cpp']
kaldi_dependencies = [nnet_dep, dependency('CLI11')]
if get_option('cuda') == 'host'
  kaldi_sources += 'cuda_engine.cpp'
  kaldi_dependencies = [cuda_host_dep] + kaldi_dependencies # its headers replace some of nnet's
elif get_option('cuda') == 'device'
  kaldi_sources += custom_target(
    input: 'cuda_engine.cpp',
    output: 'cuda_engine.o',
    depfile: 'cuda_engine.d',
    command: [nvcc, nvcc_compile, '-O2'],
    build_by_default: false,
  )
  kaldi_dependencies += dependency('cuda', modules: ['cudart', 'cublas', 'cublasLt'])
endif

kaldi_program = executable(
  'nnet-kaldi',
  kaldi_sources,
  cpp_args: kaldi_by_default ? [] : ['-DNNET_WITH_CUDA'],
  dependencies: kaldi_dependencies,
  build_by_default: kaldi_by_default,
)

kaldi_links = []
foreach name : [
  'nnet-am-average',
  'nnet-am-compute',
  'nnet-am-copy',
  'nnet-am-info',
  'nnet-compute',
  'nnet-compute-prob',
  'nnet-concat',
  'nnet-copy',
  'nnet-forward',
  'nnet-info',
  'nnet-init',
  'nnet-initialize',
  'nnet-train-ensemble',
  'nnet-train-frmshuff',
  'nnet-train-multistream',
  'nnet-train-multistream-perutt',
  'nnet-train-parallel',
  'nnet-train-perutt',
  'nnet-train-simple',
  'raw-nnet-copy',
]
  kaldi_links += custom_target(
    output: name,
    command: [find_program('ln'), '-sf', 'nnet-kaldi', '@OUTPUT@'],
    depends: kaldi_program,
    build_by_default: kaldi_by_default,
  )
endforeach
alias_target('kaldi', kaldi_links)

foreach name : kaldi_by_default ? ['programs', 'network_programs', 'nnet2_programs'] : []
  test(
    'kaldi_' + name,
    find_program('python3'),
    args: ['-B', files('../../tests/kaldi' / name + '.py'), meson.current_build_dir()],
    depends: kaldi_links,
    suite: 'examples',
    timeout: 300,
  )
endforeach
