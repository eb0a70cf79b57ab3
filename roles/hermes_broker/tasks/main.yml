- name: Provide mitmproxy
  ansible.builtin.import_tasks: prepare.yml

- name: Read the account's number
  ansible.builtin.getent:
    database: passwd
    key: "{{ hermes_broker_account }}"

- name: Create the broker's account
  ansible.builtin.user:
    name: "{{ __hermes_broker_user }}"
    comment: hermes-stacks broker
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin

- name: Make the broker's certificate
  ansible.builtin.command:
    argv: "{{ __hermes_broker_script + hermes_broker_routes | selectattr('tls') | map(attribute='host') | list }}"
    stdin: "{{ lookup('ansible.builtin.file', 'certificate.py') }}"
  vars:
    __hermes_broker_script:
      - "{{ hermes_broker_prefix }}/bin/python"
      - -I
      - "-"
      - "{{ __hermes_broker_authority }}"
      - "{{ __hermes_broker_certificate }}"
  register: __hermes_broker_made
  changed_when: __hermes_broker_made.stdout.startswith('new')

- name: Write the broker's unit
  ansible.builtin.template:
    src: broker.service.j2
    dest: "{{ __hermes_broker_unit_file }}"
    mode: "0644"

- name: Start the broker at boot
  ansible.builtin.systemd_service:
    name: "{{ hermes_broker_unit }}"
    enabled: true
    daemon_reload: true  # always: an earlier run may have ended between the file and this

# The update starts it again, once its policy files are in place.
- name: Stop a broker whose certificate or code was replaced  # noqa: no-handler (it must precede the update's next step)
  ansible.builtin.systemd_service:
    name: "{{ hermes_broker_unit }}"
    state: stopped
  when: __hermes_broker_made is changed or not hermes_contents_state.intact

- name: Note the broker
  ansible.builtin.set_stats:
    data:
      hermes_shared: {authority: "{{ (__hermes_broker_made.stdout_lines | default([]))[1:] | join(__hermes_broker_newline) }}"}
      hermes_owned:
        - {path: "{{ __hermes_broker_unit_file }}", reload: []}
        - {path: "{{ __hermes_broker_authority }}"}
        - {path: "{{ __hermes_broker_certificate }}"}
        - {name: mitmproxy, argv: "{{ __hermes_broker_installed }}"}
        - name: "unit {{ hermes_broker_unit }}"
          argv: [systemctl, show, --property=UnitFileState, --property=DropInPaths, "{{ hermes_broker_unit }}"]
