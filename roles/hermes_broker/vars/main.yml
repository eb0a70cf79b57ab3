__hermes_broker_user: "hermes-stacks.broker.{{ ansible_facts.getent_passwd[hermes_broker_account][1] | int }}"
__hermes_broker_unit_file: "/etc/systemd/system/{{ hermes_broker_unit }}"
__hermes_broker_authority: "{{ hermes_broker_policy }}/broker-authority.crt"
__hermes_broker_certificate: "{{ hermes_broker_policy }}/broker-certificate.pem"
__hermes_broker_newline: "\n"
__hermes_broker_lock: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
# By the version that its Python has now, which an upgrade of the system changes.
__hermes_broker_installed:
  - "{{ hermes_broker_prefix }}/bin/python"
  - -Ic
  - import importlib.util, sys; sys.exit(not importlib.util.find_spec("mitmproxy"))
