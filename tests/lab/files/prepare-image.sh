#!/bin/sh
# Runs once, with no network, in a copy of the base image. Needs PACKAGES, HERMES and HERMES_VENV.
set -eu
mount -t proc -o ro proc /proc

enabled() { find /etc/systemd/system -path '*.wants/*' -type l | sort; }
enabled > /tmp/enabled
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
apt-get update
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install --yes $PACKAGES
# Starting Docker, squid and the rest is the job of whatever is being tested.
enabled | comm -13 /tmp/enabled - | grep -v '/apparmor.service$' | xargs rm
rm /usr/sbin/policy-rc.d /tmp/enabled

python3 -m venv "$HERMES_VENV"
# shellcheck disable=SC2086
"$HERMES_VENV/bin/pip" install --quiet --compile $HERMES
