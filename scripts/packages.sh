# Installs the Debian packages that a ./dev command lacks.

# need_packages PACKAGE...: installs those that are missing. Without apt, lists them all.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "dev: this needs your system's equivalents of these Debian packages: $*" >&2
        return
    fi
    local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    for package in $(printf '%s\n' "$@" | sort -u); do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "dev: installing ${missing[*]}"
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    # Commands that run side by side take turns.
    flock scripts/packages.sh "${apt[@]}" update
    flock scripts/packages.sh "${apt[@]}" install --no-install-recommends "${missing[@]}"
}
