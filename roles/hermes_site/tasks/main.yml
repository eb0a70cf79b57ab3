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

    # Always: an earlier run may have ended before this. Caddy keeps its old sites if the new ones do not load.
    - name: Have Caddy load the site
      ansible.builtin.systemd_service:
        name: caddy.service
        enabled: true
        state: "{{ 'started' if ansible_check_mode else 'reloaded' }}"
  rescue:
    - name: Read why Caddy refused
      ansible.builtin.shell:
        cmd: journalctl --sync; journalctl --quiet --output=cat --since=-1min --unit=caddy.service | grep ^Error | tail -n 1
        executable: bash
      register: __hermes_site_refusal  # noqa: risky-shell-pipe (it only words a message)
      changed_when: false

    # Or Caddy's next start would fail, with the administrator's own sites.
    - name: Take the site away again
      ansible.builtin.file:
        path: "{{ __hermes_site_file }}"
        state: absent

    - name: Say why there is no site
      ansible.builtin.fail:
        msg: >-
          Caddy did not load the site. {{ __hermes_site_refusal.stdout[-400:] }}
          It needs the ports 80 and 443, and a domain that it does not serve yet.

- name: Note the site
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {path: "{{ __hermes_site_file }}", reload: ["{{ __hermes_site_reload }}"]}
        - {name: "the import in {{ __hermes_site_caddyfile }}", argv: [grep, -qxF, "{{ __hermes_site_import }}", "{{ __hermes_site_caddyfile }}"]}
        - {name: unit caddy.service, argv: [systemctl, show, "--property=ActiveState,UnitFileState", caddy.service]}
