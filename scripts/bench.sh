# Installs JAX and PyTorch and times nnet beside them, for `./dev bench`.

peers=${NNET_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/nnet/peers}

install_peers() {
    local installer
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "dev: bench installs JAX and PyTorch with micromamba, mamba or conda, and found none." >&2
        echo "Install one (micromamba is a single file: see 'Micromamba Installation' in the Mamba" >&2
        echo "manual), or set NNET_PEERS to a Python environment that has jax and torch." >&2
        return 1
    fi
    echo "dev: installing JAX and PyTorch from conda-forge into $peers"
    "$installer" create --yes --prefix "$peers" --override-channels --channel conda-forge \
        pytorch-cpu jax 'jaxlib=*=cpu*'
}

run_bench() {
    need_packages "${build_packages[@]}"
    [[ " $* " == *" --help "* ]] && exec python3 bench/compare.py --help
    [[ -x $peers/bin/python ]] || install_peers
    configure native
    compile native bench/step bench/peak
    python3 bench/compare.py --programs build/bench --python "$peers/bin/python" "$@"
}
