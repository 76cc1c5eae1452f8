# Runs the test suite in named configurations and adds up the results, for `./dev test`.

# test_configuration NAME: leaves Meson's log of results, or none if the build fails.
test_configuration() {
    local options=(-C "$(folder_of "$1")" --no-rebuild --print-errorlogs --num-processes "$jobs")
    [[ $1 == native ]] || options+=(--no-suite toolchain)
    [[ $1 == neon ]] && options+=(--timeout-multiplier 4)
    configure "$1" && compile "$1" && meson test "${options[@]}"
}

run_test() {
    local name log outcome names=("${@:-native}") packages=() results=()
    [[ $* == --full ]] && names=("${configurations[@]}")
    for name in "${names[@]}"; do
        [[ " ${configurations[*]} " == *" $name "* ]] || usage_error "unknown configuration '$name'"
        read -ra packages <<<"${packages[*]} $(packages_of "$name")"
    done
    need_packages "${build_packages[@]}" "${packages[@]}"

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
