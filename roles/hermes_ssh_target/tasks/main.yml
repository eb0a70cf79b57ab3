- name: Write the key and the login files
  ansible.builtin.copy:
    content: "{{ item.content }}"
    dest: "{{ item.dest }}"
    owner: root
    group: "{{ hermes_ssh_target_account }}"
    mode: "0640"
  loop: "{{ __hermes_ssh_target_files }}"

- name: Trust the broker
  ansible.builtin.include_tasks: authorities.yml
  when: hermes_ssh_target_authority != ''

- name: Configure sshd
  ansible.builtin.import_tasks: sshd.yml

- name: Note the login
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - path: "{{ __hermes_ssh_target_drop_in }}"
        - path: "{{ __hermes_ssh_target_keys }}"
        - path: "{{ hermes_ssh_target_home }}/.bashrc"
        - path: "{{ hermes_ssh_target_home }}/.bash_profile"
