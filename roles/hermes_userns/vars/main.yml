__hermes_userns_command: >-
  {{ ['sh', '-c', 'cd / && exec "$@" > /dev/null', 'sh']
     + (['runuser', '-u', hermes_userns_account, '--'] if hermes_userns_account else []) + hermes_userns_probe }}
__hermes_userns_kernel: /proc/sys
# Sorted after a hardening baseline's files, so that it wins at boot.
__hermes_userns_drop_in: /etc/sysctl.d/zz-hermes-stacks-userns.conf
__hermes_userns_restriction: kernel.apparmor_restrict_unprivileged_userns
# Debian's switch, and the one that the Red Hat family's baselines use. Each is closed at 0.
__hermes_userns_open: {kernel.unprivileged_userns_clone: 1, user.max_user_namespaces: 15000}

__hermes_userns_host: "{{ __hermes_userns_survey.stdout | from_json }}"
__hermes_userns_closed: >-
  {{ __hermes_userns_host.switches | dict2items | selectattr('value', 'eq', 0) | map(attribute='key')
     | select('in', __hermes_userns_open) }}
__hermes_userns_restricted: "{{ __hermes_userns_host.switches.get(__hermes_userns_restriction) == 1 }}"
__hermes_userns_settings: >-
  {{ __hermes_userns_closed | zip(__hermes_userns_closed | map('extract', __hermes_userns_open)) | map('join', '=') | list }}
__hermes_userns_has_root: "{{ hermes_stacks_root | default(true) }}"
__hermes_userns_name: "{{ hermes_userns_program | basename | replace('starter', 'Apptainer') }}"
