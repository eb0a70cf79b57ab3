- name: Remove Podman's storage
  when: hermes_podman_engine != ''
  block:
    - name: End Podman's processes
      ansible.builtin.command:
        argv: "{{ ['runuser', '-u', hermes_podman_account, '--'] + __hermes_podman_in_session + __hermes_podman_command + ['system', 'migrate'] }}"
        chdir: /
        removes: "{{ hermes_podman_engine }}"
      failed_when: false  # without a session there is nothing to end

    - name: Delete the images
      ansible.builtin.include_role:
        name: hermes_delete
      vars:
        hermes_delete_path: "{{ hermes_podman_engine }}"
