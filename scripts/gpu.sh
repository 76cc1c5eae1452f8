# Tests and times the CUDA backend on a real GPU, for `./dev gpu`.

gpu_python=${NNET_GPU_PYTHON:-python3}
gpu_passed=0 gpu_failed=0 gpu_skipped=0

# gpu_part NAME COMMAND...: runs one part and counts it. The status 77 means that it was skipped.
gpu_part() {
    local status=0 start=$SECONDS
    echo "== $1"
    "${@:2}" || status=$?
    echo "== $1 took $((SECONDS - start)) s"
    case $status in
        0) gpu_passed=$((gpu_passed + 1)) ;;
        77) gpu_skipped=$((gpu_skipped + 1)) ;;
        *) gpu_failed=$((gpu_failed + 1)) ;;
    esac
}

# gpu_sanitize TOOL [DOCTEST OPTION...]
gpu_sanitize() {
    if ! command -v compute-sanitizer >/dev/null; then
        echo "skipped: compute-sanitizer is not on PATH"
        return 77
    fi
    # The tests provoke failing calls on purpose, and the backend checks every status itself.
    compute-sanitizer --tool "$1" --report-api-errors no --error-exitcode 1 \
        build/cuda/tests/cuda/gpu_tests "${@:2}"
}

gpu_bench() {
    if ! "$gpu_python" -c 'import torch; assert torch.cuda.is_available()'; then
        echo "skipped: set NNET_GPU_PYTHON to a Python whose PyTorch can use the GPU"
        return 77
    fi
    python3 bench/compare_gpu.py --program build/cuda/tests/cuda/gpu_step --python "$gpu_python"
}

run_gpu() {
    local tool
    [[ -z $* || $* == --prebuilt ]] || usage_error "gpu takes only --prebuilt"
    if ! nvidia-smi --list-gpus 2>/dev/null | grep '^GPU'; then
        echo "dev: skipped, because this machine has no NVIDIA GPU"
        echo "0 passed, 0 failed, 1 skipped"
        return 77
    fi
    if [[ -z $* ]]; then
        need_packages "${build_packages[@]}"
        configure cuda
        compile cuda
    fi
    gpu_part tests build/cuda/tests/cuda/gpu_tests
    gpu_part memcheck gpu_sanitize memcheck
    # These two are slow, so they take the smaller tests that aim at the kernels with barriers.
    for tool in racecheck synccheck; do
        gpu_part "$tool" gpu_sanitize "$tool" '--source-file=*/kernels_test.cpp,*/narrow_test.cpp' \
            '--test-case-exclude=*every edge of a tile*,*any widths*'
    done
    gpu_part benchmarks gpu_bench
    echo "$gpu_passed passed, $gpu_failed failed, $gpu_skipped skipped"
    ((gpu_failed == 0)) || return 1
    ((gpu_skipped == 0)) || return 77
}
