- name: Question the engine
  ansible.builtin.import_tasks: engine.yml

- name: Look for the image
  ansible.builtin.command:
    argv: "{{ __hermes_image_command + __hermes_image_inspect + [item] }}"
  loop: "{{ [hermes_image_name, hermes_image_id] | select }}"
  register: __hermes_image_found
  changed_when: false
  failed_when: false
  check_mode: false

- name: Put the tag back on the image
  ansible.builtin.command:
    argv: "{{ __hermes_image_command + ['tag', __hermes_image_held, hermes_image_name] }}"
  changed_when: true
  when: __hermes_image_our_tag and __hermes_image_held not in ['', __hermes_image_named]

- name: Fetch the image
  ansible.builtin.include_tasks:
    file: "{{ 'upload.yml' if hermes_image_archive or hermes_image_build else 'pull.yml' if hermes_image_fetcher == 'account' else 'fetch.yml' }}"
  when: __hermes_image_missing

- name: Read the new image's id
  ansible.builtin.command:
    argv: "{{ __hermes_image_command + __hermes_image_inspect + [hermes_image_name] }}"
  register: __hermes_image_fetched
  changed_when: false
  when: __hermes_image_missing

- name: Note the image
  ansible.builtin.set_stats:
    data:
      hermes_owned:
        - held: {id: "{{ __hermes_image_id }}"}
        - name: "image {{ hermes_image_name }}"
          argv: "{{ __hermes_image_command + __hermes_image_inspect + [hermes_image_name if __hermes_image_our_tag else __hermes_image_id] }}"
