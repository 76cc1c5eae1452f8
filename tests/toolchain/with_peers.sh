#!/usr/bin/env bash
# Runs a test in the peers' Python, or reports it as skipped: with_peers.sh MODULES SCRIPT ARGUMENT...
# shellcheck source=scripts/peers.sh
source "$(dirname "$0")/../../scripts/peers.sh"
for module in $1; do
    if ! peers_have "$module"; then
        echo "skipped: $peers has no $module; ./dev test installs it where there is micromamba"
        exit 77
    fi
done
exec "$peers/bin/python" -B "${@:2}"
