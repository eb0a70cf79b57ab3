#!/bin/sh
# The first process of a virtual machine: takes its identity, then becomes systemd.
set -eu
export PATH=/usr/sbin:/usr/bin

modprobe --all virtio_blk virtio_net
[ -e /etc/lab-address ] || tar --extract --file /dev/vda --directory /
ip address add "$(cat /etc/lab-address)" dev eth0
ip link set eth0 up

exec /usr/lib/systemd/systemd
