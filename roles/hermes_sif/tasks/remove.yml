- name: Remove the SIF
  ansible.builtin.file:
    path: "{{ hermes_sif_path | dirname }}"
    state: absent

- name: Remove the scratch folder
  ansible.builtin.command:
    argv: "{{ (['runuser', '-u', hermes_sif_account, '--'] if hermes_sif_account | default('') else []) + ['rm', '-rf', '--', hermes_sif_scratch] }}"
    chdir: /
    removes: "{{ hermes_sif_scratch }}"
