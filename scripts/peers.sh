# Keeps the conda environment of the frameworks that nnet is timed and checked against.

peers=${NNET_PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/nnet/peers}

peers_have() {
    "$peers/bin/python" -c "import importlib.util as u; exit(not u.find_spec('$1'))" 2>/dev/null
}

# conda_install FOLDER PACKAGE...: returns 77 if there is no installer.
conda_install() {
    local installer verb=create
    if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "dev: found no micromamba, mamba or conda with which to install ${*:2}." >&2
        echo "Install one (micromamba is a single file: see 'Micromamba Installation' in the Mamba" >&2
        echo "manual), or name an environment of your own: see './dev help'." >&2
        return 77
    fi
    echo "dev: installing ${*:2} from conda-forge into $1"
    [[ -d $1/conda-meta ]] && verb=install
    "$installer" "$verb" --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

# need_peers MODULE:PACKAGE...: installs the packages whose modules the environment lacks. Returns 77
# if it cannot.
need_peers() {
    local entry missing=()
    for entry; do
        peers_have "${entry%%:*}" || missing+=("${entry#*:}")
    done
    ((${#missing[@]})) || return 0
    if [[ ${NNET_PEERS:-} && -e $peers/bin/python ]]; then
        echo "dev: $peers lacks ${missing[*]}. It is your own, so dev leaves it alone." >&2
        return 77
    fi
    conda_install "$peers" "${missing[@]}"
}
