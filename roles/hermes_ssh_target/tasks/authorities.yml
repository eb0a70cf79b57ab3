- name: Read the host's certificate authorities
  ansible.builtin.command:
    argv: [sh, -c, "{{ __hermes_ssh_target_authorities }}"]
  register: __hermes_ssh_target_trusted
  changed_when: false
  failed_when: false
  check_mode: false

- name: Add the broker's authority for commands
  ansible.builtin.copy:
    content: "{{ __hermes_ssh_target_trusted.stdout }}\n{{ hermes_ssh_target_authority }}\n"
    dest: "{{ __hermes_ssh_target_bundle }}"
    mode: "0644"

- name: Note the authorities
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_ssh_target_bundle }}"
        - name: the target's certificate authorities
          argv: [sh, -c, "({{ __hermes_ssh_target_authorities }}) | cksum"]
