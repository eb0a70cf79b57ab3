__hermes_site_caddyfile: /etc/caddy/Caddyfile
__hermes_site_file: "/etc/caddy/hermes-stacks/{{ hermes_site_name }}.caddy"
__hermes_site_import: import /etc/caddy/hermes-stacks/*.caddy
__hermes_site_needs:
  - name: Caddy
    test: command -v caddy
    Debian: [caddy, ca-certificates]
    RedHat: [caddy]
    hint: Caddy 2, with its caddy.service. Debian 11 and Ubuntu 22.04 have no package of it
__hermes_site_reload: [timeout, "60", systemctl, try-reload-or-restart, caddy.service]
