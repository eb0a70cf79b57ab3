- name: Pull {{ hermes_image_name }}
  ansible.builtin.command:
    argv: "{{ __hermes_image_command + ['pull', '--quiet', hermes_image_name] }}"
  register: __hermes_image_pulled
  changed_when: true
  failed_when: false

- name: Refuse an image that cannot be pulled
  ansible.builtin.fail:
    msg: |-
      {{ __hermes_image_pulled.stderr_lines[-4:] | join(' ') }}
      The image {{ hermes_image_name }} cannot be pulled. Check its name. A private one needs {{
        'the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD' if hermes_image_account
        else '`' ~ hermes_image_engine[0] ~ ' login` on the host' }}.
  when: __hermes_image_pulled.rc | default(0) != 0
