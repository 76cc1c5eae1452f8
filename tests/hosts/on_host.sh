#!/bin/sh
# Stands in for ssh, for the hosts of two_hosts.py: `on_host.sh ADDRESS WORD...` has a shell on that
# host run the words.
set -eu
if [ "$1" != --arrived ]; then
    exec ip netns exec "$1" unshare --uts --ipc "$0" --arrived "$@"
fi
address=$2
shift 2
hostname "host${address##*.}"
mount --bind "/run/disks/$address" /run/disk
mount -t tmpfs tmpfs /dev/shm
export TMPDIR=/dev/shm
exec sh -c "$*"
