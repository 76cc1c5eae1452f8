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

# test_configuration NAME: leaves Meson's log of results, or none if the build fails.
test_configuration() {
    local options=(-C "$(folder_of "$1")" --no-rebuild --print-errorlogs --num-processes "$jobs")
    [[ $1 == native ]] || options+=(--no-suite toolchain)
    [[ $1 == neon ]] && options+=(--timeout-multiplier 4)
    [[ $1 != native ]] || install_readers || return
    configure "$1" && compile "$1" && meson test "${options[@]}"
}

# test_file NAME FILE: builds one test file as a program of its own, and runs it.
test_file() {
    local program=tests
    [[ $1 == cuda* ]] && program=tests/cuda
    [[ $2 == *cuda/host/* ]] && program=tests/cuda/host
    program+=/$(basename "$2" .cpp)
    [[ $1 != neon ]] || usage_error "one file cannot be run alone in neon"
    configure "$1" && compile "$1" "$program" && "$(folder_of "$1")/$program"
}

run_test() {
    local name log outcome names=() file="" packages=() results=()
    for name; do
        if [[ $name == *_test.cpp ]]; then file=$name; else names+=("$name"); fi
    done
    ((${#names[@]})) || names=(native)
    [[ $* == --full ]] && names=("${configurations[@]}")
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
        elif test_configuration "$name"; then
            outcome=succeeded
        else
            outcome=failed
        fi
        results+=(--run "$name" "$outcome" "$log")
    done
    python3 scripts/tally.py "${results[@]}"
}
