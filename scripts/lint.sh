# Runs the format checks and linters, for `./dev lint`.

lint_checks=(format shell python headers tidy foreign)
python_linters=(ruff==0.17.8 mypy==2.5.0)

# sources PATTERN...: the matching files that git does not ignore, each ended by a NUL.
sources() {
    git ls-files -z --cached --others --exclude-standard -- "$@"
}

lint_format() {
    sources '*.hpp' '*.cpp' '*.cu' '*.cuh' | xargs -0r clang-format-19 --dry-run --Werror
}

# Covers every .cpp file that Meson builds, and our headers through them. It configures folders of
# its own, so that it can run beside a build.
lint_tidy() {
    local name names=(clang)
    if runs_here cuda-host; then
        names+=(cuda-host)
    else
        echo "lint: skipped clang-tidy on the CUDA backend, because there is no CUDA toolkit"
    fi
    for name in "${names[@]}"; do
        configure "$name" "build/lint/$name" || return
    done
    python3 scripts/tidy.py --jobs "$jobs" "${names[@]/#/build/lint/}"
}

# tidy_for TRIPLE COMPILER FILE [FLAG...]: with the standard library of that cross compiler.
tidy_for() {
    local folders
    mapfile -t folders < <("$2" -xc++ -E -v /dev/null 2>&1 | sed -n 's|^ \(/.*c++.*\)|-isystem\1|p;
        s|^ \(/.*/'"$1"'/include\)$|-idirafter\1|p' | grep -v ' ')
    clang-tidy-22 --quiet "$3" -- "--target=$1" -std=c++20 -Iinclude "${folders[@]}" "${@:4}"
}

# clang-tidy on what Meson does not build here: code for other systems, and users' projects.
lint_foreign() {
    local header status=0 system=() projects=examples/projects
    need_packages g++-mingw-w64-x86-64-posix gcc-arm-none-eabi libstdc++-arm-none-eabi-newlib
    for header in include/nnet/system/*.hpp; do
        [[ $header == */posix_* ]] || system+=(-include "$header")
    done
    tidy_for x86_64-w64-mingw32 x86_64-w64-mingw32-g++-posix tools/windows/utf8_console.cpp \
        "${system[@]}" || status=1
    tidy_for arm-none-eabi arm-none-eabi-g++ examples/cortex_m/board.cpp -mcpu=cortex-m4 \
        -mfloat-abi=hard || status=1
    python3 scripts/unity.py build/foreign.cpp examples/browser/main.cpp "$projects"/*/main.cpp
    clang-tidy-22 --quiet build/foreign.cpp "$projects/processors/learner.cpp" \
        examples/cortex_m/main.cpp -- -std=c++20 -Iinclude -Itests/support/stand_ins \
        "-I$projects/processors" -DVARIANT_{DEPTH=1,WIDTH=4,ACTIVATION=relu} || status=1
    return "$status"
}

# Each header must compile with nothing before it.
lint_headers() {
    python3 tests/toolchain/headers_alone.py -- g++
}

# The files of scripts/ share variables, so they are checked as part of ./dev.
lint_shell() {
    { sources dev .ci/run '*.sh' ':!scripts/' && sources 'scripts/platforms/wine*'; } |
        xargs -0r shellcheck --external-sources --check-sourced
}

lint_python() {
    local bin=build/venv/bin
    [[ -x $bin/pip ]] || python3 -m venv build/venv
    "$bin/pip" install --quiet --disable-pip-version-check "${python_linters[@]}" &&
        "$bin/ruff" check &&
        "$bin/ruff" format --diff &&
        sources '*.py' ':!tests/' ':!*/test.py' | xargs -0r "$bin/mypy"
}

# run_lint [CHECK...]: all of them by default.
run_lint() {
    local check failed=()
    (($#)) || set -- "${lint_checks[@]}"
    for check; do
        [[ " ${lint_checks[*]} " == *" $check "* ]] || usage_error "unknown check '$check'"
    done
    need_packages "${build_packages[@]}" clang-19 clang-format-19 clang-tidy-22 git shellcheck \
        python3-venv libboost-context-dev libclang-rt-22-dev
    for check; do
        echo "== lint: $check"
        "lint_$check" || failed+=("$check")
    done
    if ((${#failed[@]})); then
        echo "lint failed: ${failed[*]}"
        return 1
    fi
    echo "lint is clean"
}
