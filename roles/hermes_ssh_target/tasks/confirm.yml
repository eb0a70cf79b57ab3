- name: Read sshd's settings again
  ansible.builtin.command:
    argv: "{{ __hermes_ssh_target_settings + [item] }}"
  loop: [root, "{{ hermes_ssh_target_account }}"]
  register: __hermes_ssh_target_after
  changed_when: false
  check_mode: false

- name: Confirm that it reaches the account, and nobody else
  ansible.builtin.assert:
    that: "{{ item.holds }}"
    fail_msg: "{{ item.otherwise }}"
    quiet: true
  vars:
    __hermes_ssh_target_lines: "{{ __hermes_ssh_target_after.results[1].stdout_lines }}"
  loop:
    - holds: "{{ __hermes_ssh_target_after.results[0].stdout == __hermes_ssh_target_before.stdout }}"
      otherwise: this sshd would apply our drop-in to other accounts too.
    - holds: "{{ 'authorizedkeysfile ' ~ __hermes_ssh_target_keys in __hermes_ssh_target_lines }}"
      otherwise: "sshd ignores our drop-in. Put `Include /etc/ssh/sshd_config.d/*.conf` at the top of sshd_config."
    - holds: >-
        {{ __hermes_ssh_target_lines | select('match', 'acceptenv ') | map('split') | map('last') | unique | sort
           == __hermes_ssh_target_accepted }}
      otherwise: another Match block of sshd gives this account more AcceptEnv names. Narrow that block.
  when: not ansible_check_mode
