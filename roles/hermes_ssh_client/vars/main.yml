__hermes_ssh_client_needs:
  - {name: ssh, test: command -v ssh && command -v scp, Debian: [openssh-client], RedHat: [openssh-clients]}
__hermes_ssh_client_key_file: "{{ hermes_ssh_client_folder }}/id_ed25519"
# ssh accepts a key that its group may read, as long as somebody else owns it.
__hermes_ssh_client_mode: "{{ '0640' if hermes_ssh_client_account else '0600' }}"
