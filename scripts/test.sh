# Runs the test suite in named configurations and adds up the results, for `./dev test`.

source scripts/peers.sh

# Other projects' own readers, which the tests open our files with.
python_readers=(tensorboard==2.22.0)

install_readers() {
    [[ -x build/readers/bin/pip ]] || python3 -m venv build/readers
    build/readers/bin/pip install --quiet --disable-pip-version-check --no-compile \
        "${python_readers[@]}" || return
    # Without an installer, the checks against these report themselves as skipped.
    need_peers torch:pytorch-cpu safetensors:safetensors onnx:onnx onnxruntime:onnxruntime \
        timm:timm transformers:transformers pip:pip || {
        (($? == 77))
        return
    }
    # PyTorch's newer exporter needs these. conda-forge's onnxscript 0.5.6 exports ResNets wrongly.
    [[ ${NNET_PEERS:-} ]] || peers_have onnxscript ||
        "$peers/bin/python" -m pip install --quiet --no-deps onnxscript==0.7.2 onnx_ir==1.2.0
}

# test_configuration NAME [SUITE]: leaves Meson's log of results, or none if the build fails. A
# suite's programs are the Meson target of its name.
test_configuration() {
    local options=(-C "$(folder_of "$1")" --no-rebuild --print-errorlogs --num-processes "$jobs")
    options+=(--timeout-multiplier "${slowdowns[$1]:-1}")
    if [[ ${2:-} ]]; then
        options+=(--suite "$2")
    elif [[ $1 == native ]]; then
        install_readers || return
    else
        options+=(--no-suite toolchain)
    fi
    configure "$1" && compile "$@" && meson test "${options[@]}"
}

# test_file NAME FILE: builds one test file as a program of its own, and runs it.
test_file() {
    local launcher program=tests
    [[ $1 == cuda* ]] && program=tests/cuda
    [[ $2 == *cuda/host/* ]] && program=tests/cuda/host
    program+=/$(basename "$2" .cpp)
    read -ra launcher <<<"${launchers[$1]:-}"
    configure "$1" && compile "$1" "$program" && "${launcher[@]}" "$(folder_of "$1")/$program"
}

run_test() {
    local name log outcome names=() file="" suite=() packages=() results=()
    for name; do
        case $name in
            *_test.cpp) file=$name ;;
            --short) suite=(short) ;;
            --full) names+=("${configurations[@]}") ;;
            *) names+=("$name") ;;
        esac
    done
    ((${#names[@]})) || names=(native)
    for name in "${names[@]}"; do
        [[ " ${configurations[*]} " == *" $name "* ]] || usage_error "unknown configuration '$name'"
        read -ra packages <<<"${packages[*]} $(packages_of "$name")"
    done
    need_packages "${build_packages[@]}" "${packages[@]}"

    if [[ $file ]]; then
        for name in "${names[@]}"; do test_file "$name" "$file" || return; done
        return
    fi
    for name in "${names[@]}"; do
        echo "== $name"
        log=$(folder_of "$name")/meson-logs/testlog.json
        rm -f "$log"
        if ! runs_here "$name"; then
            outcome=unsupported
        elif test_configuration "$name" "${suite[@]}"; then
            outcome=succeeded
        else
            outcome=failed
        fi
        results+=(--run "$name" "$outcome" "$log")
    done
    python3 scripts/tally.py "${results[@]}"
}
