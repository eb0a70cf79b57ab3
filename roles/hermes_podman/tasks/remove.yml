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
      ansible.builtin.command:  # with a disk cap, the folder is a mount point
        argv: [sh, -c, 'find "$0" -xdev -mindepth 1 -delete && { mountpoint -q "$0" || rmdir "$0"; }', "{{ hermes_podman_engine }}"]
        removes: "{{ hermes_podman_engine }}"
