#!/bin/sh
# Ubuntu 26.04's sudo and most of its coreutils are the ones written in Rust.
set -eu

ln -sf "$(command -v sudo-rs)" /usr/bin/sudo
for program in /usr/lib/cargo/bin/coreutils/*; do
    name=${program##*/}
    case $name in
        cp | mv | rm) ;; # Ubuntu keeps GNU's.
        *) [ ! -e "/usr/bin/$name" ] || cp --remove-destination --symbolic-link "$program" "/usr/bin/$name" ;;
    esac
done
