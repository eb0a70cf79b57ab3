#!/bin/sh
# Ubuntu 24.04's docker.io has no script for rootless mode.
set -eu

echo 'path-exclude=*/dockerd-rootless*' > /etc/dpkg/dpkg.cfg.d/like-ubuntu
rm -f /usr/bin/dockerd-rootless* /usr/share/docker.io/contrib/dockerd-rootless*
