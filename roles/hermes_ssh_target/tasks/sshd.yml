- name: Read sshd's settings for others
  ansible.builtin.command:
    argv: "{{ __hermes_ssh_target_settings + ['root'] }}"
  register: __hermes_ssh_target_before
  changed_when: false
  failed_when: false
  check_mode: false

- name: Refuse an sshd that is already broken
  ansible.builtin.fail:
    msg: "sshd's own configuration is invalid, so sshd was left as it was: {{ __hermes_ssh_target_before.stderr }}"
  when: __hermes_ssh_target_before.rc != 0

- name: Write the drop-in
  ansible.builtin.template:
    src: sshd.conf.j2
    dest: "{{ __hermes_ssh_target_drop_in }}"
    mode: "0644"
    backup: true
    validate: /usr/sbin/sshd -t -f %s
  register: __hermes_ssh_target_written

- name: Confirm the drop-in, or take it back
  block:
    - name: Confirm the drop-in
      ansible.builtin.import_tasks: confirm.yml

    - name: Reload sshd
      ansible.builtin.command:
        argv: "{{ __hermes_ssh_target_reload }}"
      changed_when: false  # also after a run that was cut off between writing and reloading
  rescue:
    - name: Take the drop-in back  # noqa: no-handler
      ansible.builtin.command:
        argv: "{{ (['cp', __hermes_ssh_target_written.backup_file] if 'backup_file' in __hermes_ssh_target_written else ['rm']) + [__hermes_ssh_target_drop_in] }}"
      changed_when: true
      when: __hermes_ssh_target_written is changed

    - name: Say why
      ansible.builtin.fail:
        msg: "{{ __hermes_ssh_target_cause.stderr | default(__hermes_ssh_target_cause.msg) }} sshd was left as it was."
      vars:
        __hermes_ssh_target_cause: "{{ ansible_failed_result.results | default([ansible_failed_result]) | select('failed') | first }}"
  always:
    - name: Remove the copy
      ansible.builtin.file:
        path: "{{ __hermes_ssh_target_written.backup_file }}"
        state: absent
      when: "'backup_file' in __hermes_ssh_target_written"
