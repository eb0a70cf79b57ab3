is_ours() {
    [ ! -L "$1" ] && [ -d "$1" ] && [ -O "$1" ]
}

contents() {
    local sum=(sha256sum)
    command -v sha256sum > /dev/null || sum=(shasum -a 256)
    (cd "$1" && find . -name __pycache__ -prune -o -type f ! -name .hermes-stacks -exec "${sum[@]}" {} +) |
        LC_ALL=C sort
}

# Usage: installed_commit PLUGINS NAME. Fails if a file has changed since.
installed_commit() {
    local plugin=$1/$2
    is_ours "$1" && is_ours "$plugin" &&
        [ -z "$(find "$1" -maxdepth 0 -user 0 -perm -020)$(find "$1" -maxdepth 0 -perm -002)" ] &&
        [ -z "$(find "$plugin" ! -type l ! -path '*/__pycache__*' \( ! -user "$(id -u)" -o -perm -002 \))" ] &&
        [ "$(tail -n +2 "$plugin/.hermes-stacks")" = "$(contents "$plugin")" ] &&
        head -n 1 "$plugin/.hermes-stacks"
}

# The account can swap an entry of its home for a link at any moment, so root holds on to the folder itself.
# Usage: hold PLUGINS. Sets `held` to a path that leads there whatever happens.
hold() {
    held=/proc/$$/fd/9
    exec 9< "$1/." && [ -O "$held" ] && [ "$(readlink "$held")" = "$(realpath "${1%/*}")/${1##*/}" ]
}

# Usage: place_plugin WRITER, which is given the folder to fill. Needs PLUGINS, NAME, COMMIT and PROTECTED.
place_plugin() {
    local held=$PLUGINS
    if [ -z "$PROTECTED" ]; then
        mkdir -p "$PLUGINS"
    elif ! is_ours "$PLUGINS"; then
        if [ -e "$PLUGINS" ] || [ -L "$PLUGINS" ]; then
            mv -T "$PLUGINS" "$PLUGINS.before-$(date -u +%Y%m%dT%H%M%SZ)"
        fi
        mkdir "$PLUGINS"
    fi
    [ -z "$PROTECTED" ] || hold "$PLUGINS" || { echo "$PLUGINS was replaced meanwhile." >&2 && return 1; }
    chmod go-w "$held"

    local staged=$held/.$NAME.new
    rm -rf "$staged"
    mkdir "$staged"
    "$1" "$staged"
    rm -f "$staged/.hermes-stacks"
    { echo "$COMMIT" && contents "$staged"; } > "$staged/.hermes-stacks"
    if [ -e "$held/$NAME" ] && [ ! -e "$held/$NAME/.hermes-stacks" ]; then # the user's own copy
        mv -T "$held/$NAME" "$PLUGINS-$NAME.before-$(date -u +%Y%m%dT%H%M%SZ)"
    fi
    rm -rf "${held:?}/$NAME"
    mv "$staged" "$held/$NAME"
}
