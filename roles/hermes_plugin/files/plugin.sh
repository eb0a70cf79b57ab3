# An account cannot move root's folder out of its sticky home, so what passes this stays safe to enter.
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

# Usage: place_plugin WRITER, which is given the folder to fill. Needs PLUGINS, NAME, COMMIT and PROTECTED.
place_plugin() {
    local staged=$PLUGINS/.$NAME.new
    if [ -z "$PROTECTED" ]; then
        mkdir -p "$PLUGINS"
    elif ! is_ours "$PLUGINS"; then
        if [ -e "$PLUGINS" ] || [ -L "$PLUGINS" ]; then
            mv -T "$PLUGINS" "$PLUGINS.before-$(date -u +%Y%m%dT%H%M%SZ)"
        fi
        mkdir "$PLUGINS"
    fi
    chmod go-w "$PLUGINS"

    rm -rf "$staged"
    mkdir "$staged"
    "$1" "$staged"
    rm -f "$staged/.hermes-stacks"
    { echo "$COMMIT" && contents "$staged"; } > "$staged/.hermes-stacks"
    if [ -e "$PLUGINS/$NAME" ] && [ ! -e "$PLUGINS/$NAME/.hermes-stacks" ]; then # the user's own copy
        mv -T "$PLUGINS/$NAME" "$PLUGINS-$NAME.before-$(date -u +%Y%m%dT%H%M%SZ)"
    fi
    rm -rf "${PLUGINS:?}/$NAME"
    mv "$staged" "$PLUGINS/$NAME"
}
