# Ansible's file module empties whatever is mounted in a folder.
- name: Clear {{ hermes_delete_path }}
  ansible.builtin.command:
    argv: "{{ (['runuser', '-u', hermes_delete_as, '--'] if hermes_delete_as else []) + __hermes_delete_command }}"
    expand_argument_vars: false
    chdir: /
  register: __hermes_delete_done
  changed_when: __hermes_delete_done.stdout != ''
  vars:
    __hermes_delete_command:
      - "{{ ansible_python_interpreter | default('python3') }}"
      - -ISc
      - |
        {{ lookup('ansible.builtin.file', 'deletion.py') }}
        try:
            refuse_mounts(sys.argv[1], ".")
            if sys.argv[2] == "delete" and os.path.lexists(sys.argv[1]):
                remove_tree(sys.argv[1], keep_mount_point=True)
                print("deleted")
        except OSError as error:
            sys.exit(str(error))
      - "{{ hermes_delete_path }}"
      - "{{ 'look' if hermes_delete_only_look else 'delete' }}"
