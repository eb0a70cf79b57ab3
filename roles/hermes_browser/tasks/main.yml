- name: Provide Chromium
  ansible.builtin.include_role:
    name: hermes_packages
    rolespec_validate: false
  vars:
    hermes_packages_needs: "{{ __hermes_browser_needs }}"

- name: Make the folder for agent-browser
  ansible.builtin.shell:  # not the file module, which would also set the mode of folders that are there
    cmd: umask 022; mkdir -p {{ hermes_browser_driver | dirname | quote }}
    creates: "{{ hermes_browser_driver | dirname }}"

- name: Look for agent-browser
  ansible.builtin.stat:
    path: "{{ hermes_browser_driver }}"
    get_checksum: false
  register: __hermes_browser_found

- name: Install agent-browser
  when: not (__hermes_browser_found.stat.exists or ansible_check_mode)
  block:
    - name: Download agent-browser from the npm registry
      ansible.builtin.get_url:
        url: "{{ hermes_browser_url }}"
        checksum: "sha256:{{ hermes_browser_sha256 }}"
        dest: "{{ __hermes_browser_package }}"
        mode: "0600"
        timeout: 60

    - name: Unpack agent-browser
      ansible.builtin.command:  # not the unarchive module, which cannot rename a member, or put it in place at once
        argv:
          - sh
          - -ec
          - |
            processor=$(uname -m | sed 's/x86_64/x64/; s/aarch64/arm64/')
            tar -xzOf "$0" "package/bin/agent-browser-linux-musl-$processor" > "$1.part"
            chmod 755 "$1.part"; mv "$1.part" "$1"; rm "$0"
          - "{{ __hermes_browser_package }}"
          - "{{ hermes_browser_driver }}"
        creates: "{{ hermes_browser_driver }}"

- name: Note agent-browser
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: agent-browser, argv: [test, -x, "{{ hermes_browser_driver }}"]}
