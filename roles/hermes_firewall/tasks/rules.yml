- name: Look up the hosts that the stack names
  ansible.builtin.command:
    argv: "{{ __hermes_firewall_lookup }}"
    expand_argument_vars: false
  register: __hermes_firewall_addresses
  changed_when: false
  check_mode: false
  when: __hermes_firewall_names | length > 0

- name: Create the session's drop-in folder
  ansible.builtin.file:
    path: "{{ __hermes_firewall_drop_in | dirname }}"
    state: directory
    mode: "0755"

- name: Write the account's firewall rules
  ansible.builtin.template:
    src: "{{ item.src }}"
    dest: "{{ item.dest }}"
    mode: "0644"
    # The held table has the same rules, and nobody but its owner may even try them.
    validate: "{{ omit if item.held | default(true) else 'nft --check --file %s' }}"
  loop: "{{ __hermes_firewall_files }}"

# Restarted on every run, so that what is loaded is what is written however an earlier run ended.
# The account runs meanwhile, and is never without rules: the unit replaces the spare table in one
# transaction before it lets the held one go. Open connections last if the new rules allow them.
- name: Start the account's firewall
  ansible.builtin.systemd_service:
    name: "{{ __hermes_firewall_unit }}"
    enabled: true
    state: "{{ 'started' if ansible_check_mode else 'restarted' }}"
    daemon_reload: true

- name: Note the firewall
  ansible.builtin.set_stats:
    data:
      hermes_owned: "{{ __hermes_firewall_owned + ([__hermes_firewall_lookup_item] if __hermes_firewall_names else []) }}"
  vars:
    __hermes_firewall_lookup_item: {name: the private addresses of the stack's hosts, argv: "{{ __hermes_firewall_lookup }}"}
    __hermes_firewall_owned:
      - {path: "{{ __hermes_firewall_files[0].dest }}", reload: "{{ __hermes_firewall_reload }}"}
      - {path: "{{ __hermes_firewall_files[1].dest }}", reload: "{{ __hermes_firewall_reload }}"}
      - {path: "{{ __hermes_firewall_files[2].dest }}", reload: "{{ __hermes_firewall_reload }}"}
      - {path: "{{ __hermes_firewall_files[3].dest }}", reload: []}
      - name: "nftables table {{ __hermes_firewall_table }}"
        argv: [sh, -c, 'nft --terse list table inet "$0" >/dev/null', "{{ __hermes_firewall_table }}"]
      - {name: "unit {{ __hermes_firewall_unit }}", argv: "{{ __hermes_firewall_unit_state + [__hermes_firewall_unit] }}"}
