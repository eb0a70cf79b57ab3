__hermes_account_logs_in: "{{ not hermes_account_shell.endswith('/nologin') }}"
__hermes_account_all_folders:
  - {path: "{{ hermes_account_data }}", owner: root, mode: "0750"}
  - {path: "{{ hermes_account_policy }}", owner: root, mode: "0750"}
  - path: "{{ hermes_account_data }}/account"
    owner: "{{ 'root' if __hermes_account_logs_in else hermes_account_name }}"
    mode: "{{ '1770' if __hermes_account_logs_in else '0700' }}"
  - {path: "{{ hermes_account_data }}/tmp", owner: "{{ hermes_account_name }}", mode: "0700"}
  - {path: "{{ hermes_account_workspace }}", owner: "{{ hermes_account_name }}", mode: "0750"}
  # Hermes 0.23 demands a home of the account's own. Root's, being sticky, protects files that are not sealed.
  - path: "{{ hermes_account_hermes_home }}"
    owner: "{{ hermes_account_name if hermes_account_owns_hermes_home else 'root' }}"
    mode: "{{ '0700' if hermes_account_owns_hermes_home else '1770' }}"
__hermes_account_folders: "{{ __hermes_account_all_folders | selectattr('path') }}"
