- name: Look for the key
  ansible.builtin.command:
    argv: [sh, -c, 'test -s "$0" && cut -d " " -f 3 "$0.pub"', "{{ __hermes_ssh_client_key_file }}"]
  register: __hermes_ssh_client_label
  changed_when: false
  failed_when: false
  check_mode: false

- name: Make a new key
  ansible.builtin.command:
    argv:
      - sh
      - -c
      - rm -f "$0" "$0.pub" && ssh-keygen -q -t ed25519 -N "" -C "$1" -f "$0"
      - "{{ __hermes_ssh_client_key_file }}"
      - "hermes-stacks-{{ hermes_ssh_client_key }}"
  changed_when: true
  when: __hermes_ssh_client_label.stdout != 'hermes-stacks-' ~ hermes_ssh_client_key

- name: Let the account read the key
  ansible.builtin.file:
    path: "{{ __hermes_ssh_client_key_file }}"
    owner: "{{ 'root' if hermes_ssh_client_account else omit }}"
    group: "{{ hermes_ssh_client_account or omit }}"
    mode: "{{ __hermes_ssh_client_mode }}"

- name: Read the public key
  ansible.builtin.slurp:
    src: "{{ __hermes_ssh_client_key_file }}.pub"
  register: __hermes_ssh_client_public
