#!/bin/sh
# Runs once, inside a new base image.
set -eu

useradd --uid 1000 --create-home --shell /bin/bash --password '*' admin
echo 'admin ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/admin
chmod 440 /etc/sudoers.d/admin

mkdir -p /mnt/lab/apt /mnt/lab/wheels
rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] file:/mnt/lab/apt ./' > /etc/apt/sources.list
echo 'Acquire::Languages "none";' > /etc/apt/apt.conf.d/90lab
printf '[global]\nno-index = true\nfind-links = /mnt/lab/wheels\n' > /etc/pip.conf

# Each host gets an identity of its own, and nothing from the machine that built the image.
rm -f /etc/ssh/ssh_host_* /var/lib/dbus/machine-id
: > /etc/resolv.conf

# A timer that takes apt's lock at a random moment would make tests flaky.
systemctl mask apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer e2scrub_all.timer

# Each daemon-reload starts every generator, and these have nothing to do on a lab host.
mkdir -p /etc/systemd/system-generators
for name in debug gpt-auto hibernate-resume rc-local run ssh system-update tpm2; do
    ln -s /dev/null "/etc/systemd/system-generators/systemd-$name-generator"
done
