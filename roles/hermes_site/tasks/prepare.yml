# Unless the administrator has given Caddy other ports.
- name: Look for another web server
  ansible.builtin.shell:  # noqa: risky-shell-pipe (its output is the answer)
    cmd: >-
      grep -qsE 'https?_port' {{ __hermes_site_caddyfile }} ||
      ss -Hltnp 'sport = :80 or sport = :443' | grep -v '"caddy"' | cut -d'"' -f2
  register: __hermes_site_rivals
  changed_when: false
  check_mode: false

- name: Refuse to take its ports
  ansible.builtin.fail:
    msg: >-
      `domain` needs the ports 80 and 443, but {{ __hermes_site_rivals.stdout_lines[0] }} listens on one of them.
      Remove `domain`, and have that server forward to the stack's port.
  when: __hermes_site_rivals.stdout != ''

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
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_site_needs }}"
