#!/bin/sh
# The first process of a container host: makes it behave like a server, then becomes systemd.
set -eu

ip address add "$(cat /etc/lab-address)" dev host0
ip link set host0 up

# From version 258, systemd boots only on cgroup v2. This mount is the host's own.
if [ "$(systemctl --version | awk 'NR == 1 { print $2 }')" -ge 258 ] && [ ! -e /sys/fs/cgroup/cgroup.procs ]; then
    umount --recursive /sys/fs/cgroup
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
fi

# On cgroup v1, nspawn mounts the controllers read-only, and then no limit would hold.
for hierarchy in $(findmnt --noheadings --list --types cgroup --output TARGET); do
    mount -o remount,bind,rw "$hierarchy"
done

# The kernel lets a user namespace mount proc or sysfs only if an uncovered one is mounted somewhere,
# and nspawn covers parts of both. Only root can reach these two.
mkdir -p /mnt/lab/kernel/proc /mnt/lab/kernel/sys
chmod 700 /mnt/lab/kernel
mount -t proc proc /mnt/lab/kernel/proc
mount -t sysfs sysfs /mnt/lab/kernel/sys

# With a server's modes, whatever they are on the machine.
device() { rm -f "/dev/$2" && mknod -m "$1" "/dev/$2" "$3" "$4" "$5"; }
mkdir -p /dev/net
device 666 net/tun c 10 200
device 666 fuse c 10 229
device 600 loop-control c 10 237
for number in $(seq 0 31); do device 600 "loop$number" b 7 "$number"; done

# These would configure the kernel, which belongs to the machine.
for unit in systemd-sysctl.service systemd-binfmt.service systemd-modules-load.service \
    systemd-pstore.service proc-sys-fs-binfmt_misc.automount proc-sys-fs-binfmt_misc.mount \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount console-getty.service; do
    ln -sf /dev/null "/etc/systemd/system/$unit"
done

exec /usr/lib/systemd/systemd
