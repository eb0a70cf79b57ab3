- name: Provide the programs
  ansible.builtin.import_tasks: prepare.yml

- name: Have the Caddyfile import the stacks' sites
  ansible.builtin.lineinfile:
    path: "{{ __hermes_site_caddyfile }}"
    line: "{{ __hermes_site_import }}"

- name: Serve the site
  block:
    - name: Write the stack's site
      ansible.builtin.template:
        src: site.caddy.j2
        dest: "{{ __hermes_site_file }}"
        mode: "0644"

    - name: Start Caddy at boot
      ansible.builtin.systemd_service:
        name: caddy.service
        enabled: true

    # Always: an earlier run may have ended before this. Caddy keeps its old sites if the new ones do not load,
    # but never tells systemd so, and the module would wait for ever.
    - name: Have Caddy load the site
      ansible.builtin.command:
        argv: [timeout, "60", systemctl, reload-or-restart, caddy.service]
      changed_when: true
  rescue:
    - name: Read why Caddy refused
      ansible.builtin.shell:  # noqa: risky-shell-pipe (it only words a message)
        cmd: journalctl --sync; journalctl --quiet --output=cat --since=-2min --unit=caddy.service | grep ^Error | tail -n 1
      register: __hermes_site_refusal
      changed_when: false

    # Or Caddy's next start would fail, with the administrator's own sites.
    - name: Take the site away again
      ansible.builtin.shell:
        cmd: |
          rm -f {{ __hermes_site_file | quote }}
          timeout 30 caddy reload --force --config {{ __hermes_site_caddyfile }} || true
      changed_when: true

    - name: Say why there is no site
      ansible.builtin.fail:
        msg: >-
          Caddy did not load the site, which needs a domain that it does not serve yet.
          {{ __hermes_site_refusal.stdout[-400:] }}

- name: Note the site
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "{{ __hermes_site_file }}", reload: ["{{ __hermes_site_reload }}"]}
        - {name: "the import in {{ __hermes_site_caddyfile }}", argv: [grep, -qxF, "{{ __hermes_site_import }}", "{{ __hermes_site_caddyfile }}"]}
        - {name: unit caddy.service, argv: [systemctl, show, "--property=ActiveState,UnitFileState", caddy.service]}
