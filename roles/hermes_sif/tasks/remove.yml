- name: Remove the SIF
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ hermes_sif_path | dirname }}"

- name: Remove the scratch folder
  ansible.builtin.include_role:
    name: hermes_delete
  vars:
    hermes_delete_path: "{{ hermes_sif_scratch }}"
    hermes_delete_as: "{{ hermes_sif_account | default('') }}"
