- name: Provide the packages
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: >-
      {{ (__hermes_runners_npx_needs if hermes_runners_npx else []) + (__hermes_runners_uv_needs if hermes_runners_uv else []) }}

- name: Provide uvx
  when: hermes_runners_uv | length > 0
  block:
    # Not the pip module, which needs packages of its own on the host.
    - name: Install uv
      ansible.builtin.shell:
        cmd: |
          set -e
          umask 022
          python3 -I -m venv {{ hermes_runners_uv.prefix | quote }} >&2 </dev/null
          {{ (hermes_runners_uv.prefix ~ '/bin/pip') | quote }} install --quiet --no-cache-dir --disable-pip-version-check \
            --force-reinstall --only-binary=:all: --require-hashes --no-deps --requirement /dev/stdin
        stdin: "{{ lookup('ansible.builtin.file', 'uv.txt') }}"
        creates: "{{ hermes_runners_uv.prefix }}/bin/uvx"

    - name: Note uvx
      ansible.builtin.set_stats:
        data:
          hermes_owned:
            - {name: uvx, argv: [test, -x, "{{ hermes_runners_uv.prefix }}/bin/uvx"]}
