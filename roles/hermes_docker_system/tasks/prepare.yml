- name: Provide Docker
  ansible.builtin.include_role:
    name: hermes_docker
    rolespec_validate: false
    apply: {become: true, become_user: root}
