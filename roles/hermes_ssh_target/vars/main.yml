# Of several blocks that match, sshd takes the first.
__hermes_ssh_target_drop_in: "/etc/ssh/sshd_config.d/10-hermes-stacks-{{ hermes_ssh_target_account }}.conf"
__hermes_ssh_target_keys: "{{ hermes_ssh_target_policy }}/authorized_keys"
__hermes_ssh_target_reload: [systemctl, try-reload-or-restart, "{{ 'ssh' if ansible_facts.os_family == 'Debian' else 'sshd' }}"]
__hermes_ssh_target_accepted: "{{ ['LANG', 'LC_*'] | union(hermes_ssh_target_accept) | sort }}"
# Followed by a user's name. sshd wants its folder even to read its configuration.
__hermes_ssh_target_settings: [sh, -c, 'mkdir -p /run/sshd && exec /usr/sbin/sshd -T -C "user=$0,host=localhost,addr=127.0.0.1"']
__hermes_ssh_target_listening: >-
  {{ ',port-forwarding' if hermes_ssh_target_tunnel or hermes_ssh_target_ssh_agent else ''
  }}{{ ',permitlisten="' ~ hermes_ssh_target_tunnel ~ '"' if hermes_ssh_target_tunnel else '' }}
__hermes_ssh_target_bundle: "{{ hermes_ssh_target_policy }}/authorities.crt"
__hermes_ssh_target_authorities: cat /etc/ssl/certs/ca-certificates.crt 2>/dev/null || cat /etc/pki/tls/certs/ca-bundle.crt
__hermes_ssh_target_files:
  - dest: "{{ __hermes_ssh_target_keys }}"
    content: "restrict{{ __hermes_ssh_target_listening }} {{ hermes_ssh_target_public_key }}\n"
  # bash reads these for every command. Were they the account's, a command could forge what later ones print.
  - dest: "{{ hermes_ssh_target_home }}/.bashrc"
    content: |
      # Written by hermes-stacks. Output from here would break scp and tar.
      case $- in *i*) ;; *) return ;; esac
  - dest: "{{ hermes_ssh_target_home }}/.bash_profile"
    content: |
      # Written by hermes-stacks.
      PATH=$PATH:$HOME/.local/bin
