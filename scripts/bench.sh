# Installs JAX and PyTorch and times nnet beside them, for `./dev bench`.

source scripts/peers.sh

run_bench() {
    need_packages "${build_packages[@]}"
    [[ " $* " == *" --help "* ]] && exec python3 bench/compare.py --help
    need_peers torch:pytorch-cpu jax:jax 'jaxlib:jaxlib=*=cpu*'
    configure native
    compile native bench/step bench/peak
    python3 bench/compare.py --programs build/bench --python "$peers/bin/python" "$@"
}
