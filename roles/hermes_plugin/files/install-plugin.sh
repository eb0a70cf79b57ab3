# For hermes_builder, after plugin.sh. Needs URL or an upload, COMMIT, PLUGINS and NAME.
fetch_commit "$URL" "$COMMIT"
git=(builder git --git-dir="$WORK/build/git")
"${git[@]}" cat-file -e "$COMMIT:$NAME/plugin.yaml" 2> /dev/null || die "The commit $COMMIT has no $NAME plugin."

if [ -n "$BUILDER" ] && ! is_ours "$PLUGINS" && { [ -e "$PLUGINS" ] || [ -L "$PLUGINS" ]; }; then
    mv -T "$PLUGINS" "$PLUGINS.before-$(date -u +%Y%m%dT%H%M%SZ)"
fi
if [ -z "$BUILDER" ]; then
    mkdir -p "$PLUGINS"
elif ! is_ours "$PLUGINS"; then
    mkdir "$PLUGINS"
fi
chmod go-w "$PLUGINS"

staged=$PLUGINS/.$NAME.new
rm -rf "$staged"
mkdir "$staged"
"${git[@]}" -c tar.umask=022 archive "$COMMIT:$NAME" | unpack "$staged"
rm -f "$staged/.hermes-stacks"
{ echo "$COMMIT" && contents "$staged"; } > "$staged/.hermes-stacks"
if [ -e "$PLUGINS/$NAME" ] && [ ! -e "$PLUGINS/$NAME/.hermes-stacks" ]; then # the user's own copy
    mv -T "$PLUGINS/$NAME" "$PLUGINS-$NAME.before-$(date -u +%Y%m%dT%H%M%SZ)"
fi
rm -rf "${PLUGINS:?}/$NAME"
mv "$staged" "$PLUGINS/$NAME"
