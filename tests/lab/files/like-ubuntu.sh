#!/bin/sh
# Gives a running Debian host the traits of an Ubuntu server: systemd-resolved, ssh.socket and ufw.
set -eu

if ! command -v ufw; then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install --yes systemd-resolved ufw
fi

systemctl enable --now systemd-resolved
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf

systemctl disable --now ssh.service
systemctl enable --now ssh.socket

# ufw would set the machine's sysctls too.
sed -i 's/^IPT_SYSCTL=.*/IPT_SYSCTL=/' /etc/default/ufw
# The lab's own connection is older than the firewall, whose tracking has not seen it.
# shellcheck disable=SC2086
set -- $SSH_CLIENT
ufw allow proto tcp from "$1" port "$2" to any port 22
ufw limit ssh
ufw --force enable
