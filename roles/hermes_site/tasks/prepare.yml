- name: Create the folder for the stacks' sites
  ansible.builtin.command:  # not the file module, which would set the mode of an administrator's /etc/caddy
    argv: [sh, -c, 'umask 022; mkdir -p "$0"', "{{ __hermes_site_file | dirname }}"]
    creates: "{{ __hermes_site_file | dirname }}"

# Before the package, whose own serves a welcome page to the world.
- name: Write a first Caddyfile
  ansible.builtin.copy:
    src: Caddyfile
    dest: "{{ __hermes_site_caddyfile }}"
    mode: "0644"
    force: false

- name: Provide Caddy
  ansible.builtin.include_role:
    name: hermes_packages
  vars:
    hermes_packages_needs: "{{ __hermes_site_needs }}"
