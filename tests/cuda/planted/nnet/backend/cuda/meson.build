# Copies two headers of the backend, each with a fault planted in it. The folder's name makes the
# copies shadow the originals.
planted_headers = []
foreach header, edit : {
  'team.hpp': '/every warp has written its result/d',
  'blas.hpp': 's/leading{view.stride()}/leading{view.columns()}/',
}
  planted_headers += custom_target(
    input: meson.project_source_root() / 'include/nnet/backend/cuda' / header,
    output: header,
    command: ['sed', edit, '@INPUT@'],
    capture: true,
  )
endforeach
