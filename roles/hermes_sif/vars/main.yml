__hermes_sif_record: "{{ hermes_sif_file }}.sha256"
# A dedicated account's is inside a closed folder; yours may be on storage that others share.
__hermes_sif_folder_mode: "{{ '755' if hermes_sif_account else '700' }}"
# The record is what sha256sum prints, below a comment that names the source.
__hermes_sif_is_current: >-
  cd "$(dirname "$0")" && [ "$(head -n 1 "$0.sha256")" = "# $1" ] && sha256sum --check --strict --status "$0.sha256"
  && [ "$(stat -c '%u %a' . "$0" "$0.sha256" | xargs)" = "$(id -u) {{ __hermes_sif_folder_mode }} $(id -u) 644 $(id -u) 644" ]
__hermes_sif_current: "{{ __hermes_sif_found.stdout }}"
