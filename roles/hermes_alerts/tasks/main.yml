- name: Provide Apprise
  ansible.builtin.import_tasks: prepare.yml

- name: Create the sender's account
  ansible.builtin.user:
    name: "{{ hermes_alerts_sender }}"
    comment: sends the alerts of hermes-stacks
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin

- name: Write the alerts' unit
  ansible.builtin.template:
    src: alerts.service.j2
    dest: "{{ __hermes_alerts_unit_file }}"
    mode: "0644"

- name: Start the alerts at boot
  ansible.builtin.systemd_service:
    name: "{{ hermes_alerts_unit }}"
    enabled: true
    daemon_reload: true  # always: an earlier run may have ended between the file and this

- name: Note the alerts
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "{{ __hermes_alerts_unit_file }}", reload: []}
        - {name: Apprise, argv: "{{ __hermes_alerts_installed }}"}
        - {name: "account {{ hermes_alerts_sender }}", argv: [id, -un, "{{ hermes_alerts_sender }}"]}
        - name: "unit {{ hermes_alerts_unit }}"
          argv: [systemctl, show, --property=UnitFileState, --property=DropInPaths, "{{ hermes_alerts_unit }}"]
