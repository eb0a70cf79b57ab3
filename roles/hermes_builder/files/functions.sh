# What a build script is given. WORK is a new folder. With BUILDER set the script is root's: it runs all that
# was downloaded through `builder`, and takes results only from that function's output, never by their path.
set -euo pipefail
umask 022

die() {
    echo "$*" >&2
    exit 1
}

builder() {
    if [ -n "$BUILDER" ]; then
        setsid -w runuser -u "$BUILDER" -- env -u XDG_RUNTIME_DIR -u DBUS_SESSION_BUS_ADDRESS \
            HOME="$WORK/build" TMPDIR="$WORK/build" "$@"
    else
        env TMPDIR="$WORK/build" "$@"
    fi
}

builder_folder() {
    mkdir -m 700 "$1"
    [ -z "$BUILDER" ] || chown "$BUILDER:" "$1"
}

end_builder_processes() {
    [ -z "$BUILDER" ] || builder sh -c 'kill -KILL -1' 2> /dev/null || true
}

# Usage: fetch_commit URL COMMIT. Leaves it in $WORK/build/git; an upload stands in for the URL.
fetch_commit() {
    local source=$1 git=(builder env GIT_TERMINAL_PROMPT=0 git --git-dir="$WORK/build/git")
    [ ! -e "$WORK/upload" ] || source=$WORK/upload
    "${git[@]}" init --quiet --bare 2> /dev/null
    # Bundles and plain web servers cannot hand out a single commit.
    "${git[@]}" fetch --quiet --depth=1 "$source" "$2" 2> /dev/null ||
        "${git[@]}" fetch --quiet "$source" '+refs/*:refs/source/*' ||
        die "The source cannot be read. Give a \`url\` that the host reaches, or a git bundle as \`archive\`."
    "${git[@]}" cat-file -e "$2^{commit}" 2> /dev/null || die "The source does not have the commit $2."
}

# Usage: COMMAND | unpack FOLDER. The files become the script's user's, and read-only for everyone else.
unpack() {
    tar --extract --file=- --no-same-owner --no-same-permissions --directory="$1"
}

# A registry's login, as one line of JSON. It waits in the pipe that LOGIN_PIPE names, so Ansible never has it.
read_login() {
    login=''
    [ -z "${LOGIN_PIPE:-}" ] || IFS= read -r -t 10 login <> "$LOGIN_PIPE" ||
        die "The registry's login did not arrive. Run \`up\` again."
}

# Usage: pull_with_login IMAGE FUNCTION. The second try has REGISTRY_LOGIN in its environment, so a public
# registry is never shown a login that was meant for another.
pull_with_login() {
    local said advice="Check its name. A private one needs the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD."
    said=$(REGISTRY_LOGIN='' "$2" "$1" 2>&1) && return
    if [ -n "$login" ]; then
        said=$(REGISTRY_LOGIN=$login "$2" "$1" 2>&1) && return
        advice="Check its name, and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD."
    fi
    die "$(printf '%s\n' "$said" | tail -n 4)"$'\n'"The image $1 cannot be pulled. $advice"
}

if [ -n "$BUILDER" ]; then
    chown "root:$(id -g "$BUILDER")" "$WORK"
    chmod 750 "$WORK"
fi
builder_folder "$WORK/build"
cd "$WORK"
trap end_builder_processes EXIT
