# Caddy stays, with the import and the certificates.
- name: Remove the stack's site
  ansible.builtin.file:
    path: "{{ __hermes_site_file }}"
    state: absent

- name: Have Caddy drop the site
  ansible.builtin.shell:  # noqa: command-instead-of-module (the module would start a Caddy that is stopped)
    cmd: "! systemctl is-active --quiet caddy.service || timeout 60 systemctl reload caddy.service"
  changed_when: true
