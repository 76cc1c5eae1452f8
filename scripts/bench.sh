# Installs the peers and times nnet beside them, for `./dev bench`.

source scripts/peers.sh

# Kaldi has an environment of its own, because its libraries are older than the frameworks'.
kaldi=${NNET_KALDI:-${XDG_CACHE_HOME:-$HOME/.cache}/nnet/kaldi}
openblas=${XDG_CACHE_HOME:-$HOME/.cache}/nnet/openblas
llama=${XDG_CACHE_HOME:-$HOME/.cache}/nnet/llama

run_bench() {
    need_packages "${build_packages[@]}"
    [[ " $* " == *" --help "* ]] && exec python3 bench/compare.py --help
    need_peers torch:pytorch-cpu jax:jax 'jaxlib:jaxlib=*=cpu*' onnx:onnx onnxruntime:onnxruntime \
        timm:timm transformers:transformers pip:pip
    # Their makers publish these on PyPI.
    peers_have pnnx || "$peers/bin/python" -m pip install --quiet --no-deps ncnn openvino pnnx
    peers_have gguf || "$peers/bin/python" -m pip install --quiet --no-deps gguf
    [[ -x $llama/bin/llama-bench ]] || conda_install "$llama" 'llama.cpp=*=cpu*'
    [[ -x $kaldi/bin/nnet-train-frmshuff ]] || conda_install "$kaldi" 'kaldi=*=cpu*'
    [[ -e $openblas/lib/libopenblas.so.0 ]] || conda_install "$openblas" libopenblas
    configure native
    compile native benchmarks kaldi
    python3 bench/compare.py --build build --python "$peers/bin/python" --kaldi "$kaldi/bin" \
        --openblas "$openblas/lib/libopenblas.so.0" --llama "$llama/bin" "$@"
}
