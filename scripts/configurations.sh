# Defines the named build configurations, and sets up and compiles one.

configurations=(native clang ofast ofast-clang asan tsan fuzz avx512 avx2 portable cuda cuda-host)
build_packages=(g++ meson ninja-build pkg-config libboost-dev libhwy-dev doctest-dev
    nlohmann-json3-dev zlib1g-dev libcli11-dev libicu-dev libprotozero-dev libeigen3-dev
    libopenmpi-dev openmpi-bin libgdk-pixbuf-2.0-dev libcsv-dev)
jobs=${NNET_JOBS:-$(getconf _NPROCESSORS_ONLN)}

# Each file of platforms/ adds a configuration, fills in these tables, and defines set_up_NAME. That
# installs what Debian lacks, and sets Meson's `options` and the `compiler` variables for it.
declare -A summaries packages_for slowdowns launchers
source scripts/platforms/neon.sh
source scripts/platforms/newest.sh
source scripts/platforms/libcxx.sh
source scripts/platforms/windows.sh
source scripts/platforms/wasm.sh
source scripts/platforms/cortex-m.sh
source scripts/platforms/dispatch.sh
source scripts/platforms/hosts.sh
source scripts/platforms/cmake.sh

# packages_of NAME: what a configuration needs besides build_packages.
packages_of() {
    case $1 in
        native) echo python3-venv graphviz cmake make git qemu-user libx11-dev libncurses-dev ;;
        clang | ofast-clang) echo clang-19 ;;
        asan | tsan | fuzz) echo clang-19 libclang-rt-19-dev llvm-19 ;; # llvm-19 puts lines in reports
        cuda-host) echo "$(packages_of asan)" libboost-context-dev git ;;
        *) echo "${packages_for[$1]:-}" ;;
    esac
}

# runs_here NAME: whether this machine has the processor or the toolkit for the configuration.
runs_here() {
    case $1 in
        avx512) grep -qw avx512vl /proc/cpuinfo ;;
        avx2) grep -qw avx2 /proc/cpuinfo ;;
        cuda | cuda-host) command -v nvcc >/dev/null ;; # the harness takes Thrust from the toolkit
    esac
}

folder_of() {
    if [[ $1 == native ]]; then echo build; else echo "build/$1"; fi
}

# configure NAME [FOLDER]: sets the folder up, or updates its options. Quiet unless it fails.
configure() {
    local folder output compiler=() options=()
    # Without optimisation they build in a third of the time, and no access is optimised away.
    local sanitized=(-Dprograms=false -Doptimization=0 -Db_lundef=false
        '-Dcpp_args=-gline-tables-only -fno-sanitize-recover=all')
    folder=${2:-$(folder_of "$1")}
    case $1 in
        native) options=(-Dinstruction_set=native -Dquick=true) ;;
        clang) options=(-Dinstruction_set=native) ;;
        ofast | ofast-clang) options=(-Dprograms=false -Dfast_math=true) ;;
        asan) options=("${sanitized[@]}" '-Db_sanitize=address,undefined') ;;
        tsan) options=("${sanitized[@]}" -Db_sanitize=thread) ;;
        fuzz)
            options=("${sanitized[@]}" '-Db_sanitize=address,undefined' -Dfuzz=true)
            options[3]+=' -fsanitize=fuzzer-no-link'
            [[ ${NNET_FUZZ_SECONDS:-} ]] && options[1]=-Doptimization=1
            ;;
        avx512 | avx2 | portable) options=(-Dprograms=false "-Dinstruction_set=$1") ;;
        cuda) options=(-Dprograms=false -Dcuda=device) ;;
        cuda-host) options=("${sanitized[@]}" '-Db_sanitize=address,undefined' -Dcuda=host) ;;
        *) "set_up_$1" || return ;;
    esac
    case $1 in
        clang | ofast-clang | asan | tsan | fuzz | cuda-host) compiler=(CXX=clang++-19) ;;
    esac
    options+=(-Dheaders_only=false)
    [[ -f $folder/build.ninja ]] && options+=(--reconfigure)
    output=$(env "${compiler[@]}" meson setup "$folder" "${options[@]}" 2>&1) && return
    echo "$output" >&2
    return 1
}

# compile NAME [TARGET...]: builds the targets, or all of them.
compile() {
    ninja -C "$(folder_of "$1")" -j "$jobs" -k 0 "${@:2}"
}
