- name: Delete Hermes's key
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ hermes_ssh_client_folder }}"
