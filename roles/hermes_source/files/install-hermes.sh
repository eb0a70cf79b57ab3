# For hermes_builder. Needs URL or an upload, COMMIT, EXTRAS, TARGET, PYTHON_ON_HOST and SEAL.
checkout=$TARGET/hermes-agent
installer=$WORK/install.sh
git=(builder env GIT_TERMINAL_PROMPT=0 git --git-dir="$WORK/build/git")

# The commit's own installer, so that the hash pins it too.
fetch_commit "$URL" "$COMMIT"
"${git[@]}" show "$COMMIT:scripts/install.sh" > "$installer"
grep -q HERMES_REPO_URL "$installer" ||
    die "This commit's installer is too old to be given a source. Install it yourself, and use \`existing\`."

# The installer takes only a commit of the branch that it clones, and a release may be on any branch or on none.
# So it clones our copy. That needs the history and the tags, from which Hermes reads its version, and must not
# be shallow: git's blobless clone of a shallow repository never ends.
[ ! -e "$WORK/upload" ] || URL=$WORK/upload
if [ -e "$WORK/build/git/shallow" ]; then
    "${git[@]}" fetch --quiet --unshallow "$URL" "+$COMMIT:refs/heads/main"
    [ ! -e "$WORK/build/git/shallow" ] || die "The source is a shallow clone. Give one with the whole history."
else
    "${git[@]}" fetch --quiet "$URL" '+refs/tags/*:refs/tags/*'
fi
"${git[@]}" update-ref refs/heads/main "$COMMIT"
options=(--non-interactive --commit "$COMMIT" --branch main --hermes-home "$TARGET" --dir "$checkout")
for option in --skip-browser --skip-computer-use; do
    if grep -q -e "$option" "$installer"; then options+=("$option"); fi
done

# It writes its own path into what it installs, so it must run in TARGET itself.
mkdir -p "$(dirname "$TARGET")"
rm -rf "$TARGET" "$TARGET.new"
builder_folder "$TARGET"
trap 'end_builder_processes; [ -n "${whole:-}" ] || rm -rf "$TARGET" "$TARGET.new"' EXIT

# With a home of its own, it leaves your ~/.local/bin and shell start-up files alone.
inside() {
    builder env -u XDG_CACHE_HOME -u XDG_CONFIG_HOME -u XDG_DATA_HOME HOME="$TARGET/home" HERMES_HOME="$TARGET" \
        HERMES_REPO_URL="$WORK/build/git" GIT_TERMINAL_PROMPT=0 "$@" < /dev/null >&2
}
inside mkdir "$TARGET/home"
inside bash "$installer" "${options[@]}"
[ "$(builder git -C "$checkout" rev-parse HEAD)" = "$COMMIT" ] || die "The installer did not check out $COMMIT."
for extra in $EXTRAS; do
    inside "$checkout/.hermes/bin/hermes" pm install --extra "$extra"
done
inside "$PYTHON_ON_HOST" -I -c "$SEAL" "$TARGET"
inside rm -f "$TARGET/.complete"

if [ -n "$BUILDER" ]; then
    # A copy, not a chown: root never walks a tree that another account made.
    end_builder_processes
    mkdir "$TARGET.new"
    builder tar --create --file=- --mode=u+rwX,go=rX,a-st --directory="$TARGET" . | unpack "$TARGET.new"
    rm -rf "$TARGET"
    mv -T "$TARGET.new" "$TARGET"
fi
(set -o noclobber && echo "$COMMIT" > "$TARGET/.complete")
whole=yes
