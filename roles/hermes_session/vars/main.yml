__hermes_session_uid: "{{ ansible_facts.getent_passwd[hermes_session_account][1] }}"
__hermes_session_unit: "user@{{ __hermes_session_uid }}.service"
__hermes_session_drop_in: "/etc/systemd/system/{{ __hermes_session_unit }}.d/hermes-stacks.conf"
__hermes_session_ids: "{{ __hermes_session_ranges.stdout | from_json }}"
__hermes_session_lines: [grep, -E, "^({{ hermes_session_account | regex_escape }}|{{ __hermes_session_uid }}):"]
__hermes_session_needs:
  - name: user sessions
    test: test -e /usr/lib/systemd/user/dbus.socket && ls /usr/lib*/security/pam_systemd.so /usr/lib/*/security/pam_systemd.so 2>/dev/null | grep -q .
    Debian: [dbus-user-session, libpam-systemd]
    RedHat: [dbus, systemd-pam]
  - {name: newuidmap, test: command -v newuidmap, Debian: [uidmap], RedHat: [shadow-utils]}
