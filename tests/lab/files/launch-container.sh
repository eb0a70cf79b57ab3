#!/bin/sh
# Usage, in a mount namespace of its own: launch-container.sh IMAGE DISK NSPAWN-ARGUMENT...
set -eu
image=$1 disk=$2
shift 2

# Without "volatile", stopping a host flushes the machine's whole disk. It needs a clean work directory.
rm -rf "$disk/work/work"
mount -t overlay overlay "$disk/root/usr" \
    -o "volatile,lowerdir=$image/usr,upperdir=$disk/usr,workdir=$disk/work"
# nspawn keeps state here by machine name, and every lab has a lab1.
mkdir -p /run/systemd/nspawn
mount -t tmpfs tmpfs /run/systemd/nspawn

# The host may set its own network's sysctls. The others are this machine's, and stay read-only.
export SYSTEMD_NSPAWN_API_VFS_WRITABLE=network
exec systemd-nspawn --quiet --directory="$disk/root" \
    --register=no --keep-unit --settings=no --link-journal=no --resolv-conf=off --timezone=off \
    --console=pipe --kill-signal=SIGKILL \
    --capability=all --drop-capability=CAP_SYS_TIME,CAP_SYS_MODULE,CAP_SYS_RAWIO,CAP_MAC_ADMIN \
    --system-call-filter='@keyring bpf landlock_create_ruleset landlock_restrict_self' \
    "$@"
