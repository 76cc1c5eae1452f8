# Keeps the conda environment of the frameworks that nnet is timed and checked against.

peers=${NNET_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/nnet/peers}

peers_have() {
    "$peers/bin/python" -c "import importlib.util as u; exit(not u.find_spec('$1'))" 2>/dev/null
}

# need_peers MODULE:PACKAGE...: installs the packages whose modules the environment lacks. Returns 77
# if it cannot.
need_peers() {
    local entry installer verb=create missing=()
    for entry; do
        peers_have "${entry%%:*}" || missing+=("${entry#*:}")
    done
    ((${#missing[@]})) || return 0
    if [[ ${NNET_PEERS:-} && -e $peers/bin/python ]]; then
        echo "dev: $peers lacks ${missing[*]}. It is your own, so dev leaves it alone." >&2
        return 77
    fi
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "dev: found no micromamba, mamba or conda with which to install ${missing[*]}." >&2
        echo "Install one (micromamba is a single file: see 'Micromamba Installation' in the Mamba" >&2
        echo "manual), or set NNET_PEERS to a Python environment that has ${*%%:*}." >&2
        return 77
    fi
    echo "dev: installing ${missing[*]} from conda-forge into $peers"
    [[ -d $peers/conda-meta ]] && verb=install
    "$installer" "$verb" --yes --quiet --prefix "$peers" --override-channels --channel conda-forge \
        "${missing[@]}"
}
