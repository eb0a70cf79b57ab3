- name: Provide Docker
  ansible.builtin.include_role:
    name: hermes_docker
    apply: {become: true, become_user: root}
