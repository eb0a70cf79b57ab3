- name: Delete Hermes's key
  ansible.builtin.file:
    path: "{{ hermes_ssh_client_folder }}"
    state: absent
