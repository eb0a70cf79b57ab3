# Usage: UNIT FILE... Prints what it does to the unit, if anything. Ansible's module reaches no other
# account's manager, and neither says why a unit failed nor knows what an interrupted run left undone.
unit=$0
if [ -n "$ACCOUNT" ]; then
    manager=(runuser -u "$ACCOUNT" -- env XDG_RUNTIME_DIR="/run/user/$(id -u "$ACCOUNT")" systemctl --user)
    journal=_SYSTEMD_USER_UNIT=$unit
else
    manager=(systemctl)
    journal=_SYSTEMD_UNIT=$unit
fi

# The change time, since a copy may keep its source's modification time.
is_stale() {
    local since
    since=$("${manager[@]}" show --value --timestamp=us+utc --property=ExecMainStartTimestamp "$unit")
    [[ $# -gt 0 && $since == *UTC && -n $(find "$@" -newerct "$since") ]]
}

if [ -n "$CHANGED" ] || is_stale "$@"; then
    action=restart
elif "${manager[@]}" is-active --quiet "$unit"; then
    exit 0
else
    action=start
fi
echo "$action"
[ -z "$REHEARSE" ] || exit 0

began=$(date +%s.%6N)
"${manager[@]}" daemon-reload
"${manager[@]}" reset-failed "$unit" 2> /dev/null # earlier failures count against its start limit
said=$("${manager[@]}" "$action" "$unit" 2>&1) && exit
journalctl --sync
{
    head -n 1 <<< "$said"
    journalctl --quiet --output=cat --since="@$began" "$journal" |
        grep -vE 'level=(info|warning)|^\[rootlesskit' | tail -n 3 | cut -c -400
    echo "$ADVICE"
} >&2
exit 1
