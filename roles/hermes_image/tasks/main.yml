- name: Question the engine
  ansible.builtin.import_tasks: engine.yml

- name: Look for the image
  ansible.builtin.command:
    argv: "{{ __hermes_image_command + __hermes_image_inspect }}"
  register: __hermes_image_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Pull the image
  ansible.builtin.include_tasks:
    file: "{{ 'pull.yml' if hermes_image_fetcher == 'account' else 'fetch.yml' }}"
  when: __hermes_image_found.rc != 0 and not (hermes_image_archive or hermes_image_build)

- name: Make the image from local files
  ansible.builtin.include_tasks: upload.yml
  when: __hermes_image_found.rc != 0 and (hermes_image_archive or hermes_image_build) != ''

- name: Note the image
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - {name: "image {{ hermes_image_name }}", argv: "{{ __hermes_image_command + __hermes_image_inspect }}"}
