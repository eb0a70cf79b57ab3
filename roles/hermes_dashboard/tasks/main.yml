- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_dashboard_account }}"

- name: Write the dashboard's units
  ansible.builtin.template:
    src: dashboard.{{ item }}.j2
    dest: /etc/systemd/system/{{ hermes_dashboard_name }}.{{ item }}
    mode: "0644"
  loop: [service, socket]

# Always anew, since an earlier run may have ended between the file and this. No turn depends on it.
- name: Open the dashboard's socket
  ansible.builtin.shell:  # noqa: command-instead-of-module (the module takes a paused socket for a failure)
    cmd: unit={{ hermes_dashboard_name | quote }}.socket; systemctl enable $unit && systemctl stop $unit && systemctl start $unit
  changed_when: true

- name: Note the dashboard
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "/etc/systemd/system/{{ hermes_dashboard_name }}.service", reload: []}
        - {path: "/etc/systemd/system/{{ hermes_dashboard_name }}.socket", reload: []}
        - {name: "unit {{ hermes_dashboard_name }}.socket", argv: [systemctl, is-enabled, "{{ hermes_dashboard_name }}.socket"]}
