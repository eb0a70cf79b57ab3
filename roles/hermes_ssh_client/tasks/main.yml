- name: Provide ssh
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_ssh_client_needs }}"

- name: Create the folder for keys
  ansible.builtin.file:
    path: "{{ hermes_ssh_client_folder }}"
    state: directory
    group: "{{ hermes_ssh_client_account or omit }}"
    mode: "0750"

- name: Provide Hermes's key
  ansible.builtin.import_tasks: key.yml

- name: Pin the target
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: "{{ hermes_ssh_client_folder }}/{{ item }}"
    group: "{{ hermes_ssh_client_account or omit }}"
    mode: "{{ __hermes_ssh_client_mode }}"
  loop: [config, known_hosts]

- name: Note the keys
  ansible.builtin.set_stats:
    data:
      hermes_shared:
        public_key: "{{ __hermes_ssh_client_public.content | b64decode | trim }}"
      hermes_owned:
        - {path: "{{ hermes_ssh_client_folder }}/config", reload: []}
        - {path: "{{ hermes_ssh_client_folder }}/known_hosts", reload: []}
        - path: "{{ __hermes_ssh_client_key_file }}.pub"
        - {name: "{{ __hermes_ssh_client_key_file }}", argv: [ls, -n, "{{ __hermes_ssh_client_key_file }}"]}
