- name: Write the disk's script
  ansible.builtin.copy:
    src: disk.py
    dest: "{{ __hermes_disk_script }}"
    mode: "0600"
