- name: Make room for the upload
  ansible.builtin.tempfile:
    state: directory
    path: /var/tmp
    prefix: hermes-stacks-image-
  register: __hermes_image_upload
  check_mode: false
  changed_when: false

# The engine reads its standard input, so the upload stays closed to the account.
- name: Upload and use the image's source
  block:
    - name: Upload the image's source
      ansible.builtin.copy:
        src: "{{ hermes_image_archive or hermes_image_build ~ '/' }}"
        dest: "{{ __hermes_image_upload.path }}/source"
        mode: preserve

    - name: Load the image
      ansible.builtin.shell:
        cmd: |
          set -eo pipefail
          loaded=$({{ __hermes_image_shell }} load --quiet < <(cat {{ __hermes_image_upload.path }}/source))
          name=$(sed -n 's/^Loaded image[^:]*: //p' <<< "$loaded" | head -n 1)
          {{ __hermes_image_shell }} tag "$name" {{ hermes_image_name | quote }}
        chdir: /
        executable: /bin/bash
      changed_when: true
      when: hermes_image_archive != ''

    - name: Build the image
      ansible.builtin.shell:
        cmd: |
          set -o pipefail
          tar -c -C {{ __hermes_image_upload.path }}/source . |
            {{ __hermes_image_shell }} build {{ __hermes_image_build_flags }} --tag {{ hermes_image_name | quote }} -
        chdir: /
        executable: /bin/bash
      changed_when: true
      when: hermes_image_build != '' and hermes_image_fetcher == 'account'

    - name: Have the image built for the account
      ansible.builtin.include_tasks: fetch.yml
      when: hermes_image_build != '' and hermes_image_fetcher != 'account'
  always:
    - name: Remove the upload
      ansible.builtin.file:
        path: "{{ __hermes_image_upload.path }}"
        state: absent
      check_mode: false
      changed_when: false
