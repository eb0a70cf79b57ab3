# For hermes_builder, after plugin.sh. Needs URL or an upload, and what place_plugin does.
fetch_commit "$URL" "$COMMIT"
git=(builder git --git-dir="$WORK/build/git")
"${git[@]}" cat-file -e "$COMMIT:$NAME/plugin.yaml" 2> /dev/null || die "The commit $COMMIT has no $NAME plugin."

export_plugin() {
    "${git[@]}" -c tar.umask=022 archive "$COMMIT:$NAME" | unpack "$1"
}
place_plugin export_plugin
