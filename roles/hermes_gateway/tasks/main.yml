- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_gateway_account }}"

- name: Write the gateway's unit
  ansible.builtin.template:
    src: gateway.service.j2
    dest: "{{ __hermes_gateway_file }}"
    mode: "0644"

- name: Start the gateway at boot
  ansible.builtin.systemd_service:
    name: "{{ __hermes_gateway_unit }}"
    enabled: true
    daemon_reload: true  # always: an earlier run may have ended between the file and this

- name: Note the unit
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "{{ __hermes_gateway_file }}", reload: []}
        - name: "unit {{ __hermes_gateway_unit }}"
          argv: [systemctl, show, --property=UnitFileState, --property=DropInPaths, "{{ __hermes_gateway_unit }}"]
