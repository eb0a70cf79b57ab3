__hermes_disk_needs:
  - {name: ext4's tools, test: command -v mkfs.ext4 && command -v resize2fs, Debian: [e2fsprogs], RedHat: [e2fsprogs]}
__hermes_disk_unit: "hermes-stacks.disk.{{ hermes_disk_account }}.service"
__hermes_disk_unit_file: "/etc/systemd/system/{{ __hermes_disk_unit }}"
__hermes_disk_script: "{{ hermes_disk_policy }}/disk.py"
__hermes_disk_command: [/usr/bin/python3, -I, "{{ __hermes_disk_script }}", "{{ hermes_disk_account }}", "{{ hermes_disk_data }}"]
