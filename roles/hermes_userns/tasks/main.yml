- name: Try a user namespace
  ansible.builtin.command:
    argv: "{{ (['runuser', '-u', hermes_userns_account, '--'] if hermes_userns_account else []) + hermes_userns_probe }}"
    chdir: /
  changed_when: false
