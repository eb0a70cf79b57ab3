__hermes_packages_missing: "{{ __hermes_packages_tests.results | selectattr('rc', 'ne', 0) | map(attribute='item') }}"
__hermes_packages_choices: >-
  {%- set chosen = [] -%}
  {%- for need in __hermes_packages_missing -%}
  {%- set _ = chosen.append(need | combine({'packages':
        need[ansible_facts.distribution] | default(need[ansible_facts.os_family]) | default([])})) -%}
  {%- endfor -%}
  {{ chosen }}
__hermes_packages_names: "{{ __hermes_packages_choices | map(attribute='packages') | flatten | unique }}"
