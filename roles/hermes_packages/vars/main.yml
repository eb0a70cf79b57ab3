__hermes_packages_missing: "{{ __hermes_packages_tests.results | selectattr('rc', 'ne', 0) | map(attribute='item') }}"
__hermes_packages_choices: >-
  {%- set chosen = [] -%}
  {%- for need in __hermes_packages_missing -%}
  {%- set _ = chosen.append(need | combine({'packages':
        need[ansible_facts.distribution] | default(need[ansible_facts.os_family]) | default([])})) -%}
  {%- endfor -%}
  {{ chosen }}
__hermes_packages_names: "{{ __hermes_packages_choices | map(attribute='packages') | flatten | unique }}"
__hermes_packages_lock_holder:
  - sh
  - -c
  - >-
    lslocks --noheadings --raw --output COMMAND,PID,PATH |
    awk '$3 ~ "^/var/(lib|cache)/(apt|dpkg)/" { print $1 " (process " $2 ")"; exit }'
__hermes_packages_conflict: "{{ 'remove is disabled' in __hermes_packages_apt.stderr | default('') }}"
__hermes_packages_displaced: >-
  {{ __hermes_packages_apt.stdout | regex_findall('REMOVED:((?:\n .*)+)') | join | split | join(', ') or 'other packages' }}
