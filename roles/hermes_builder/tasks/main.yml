# Not a system account: those get no subordinate ids, which a definition file's %post needs.
- name: Create the account for builds
  ansible.builtin.user:
    name: "{{ __hermes_builder_account }}"
    comment: hermes-stacks builds
    home: "{{ __hermes_builder_home }}"
    create_home: false
    shell: /usr/sbin/nologin
    password: "*"
  when: hermes_builder_separate

# Apptainer insists on one. It is root's, so that no build leaves anything for the next.
- name: Create that account's empty home
  ansible.builtin.file:
    path: "{{ __hermes_builder_home }}"
    state: directory
    owner: root
    mode: "0755"
  when: hermes_builder_separate

- name: Make room for the build
  ansible.builtin.command:
    argv: [sh, -c, 'mkdir -p "$0" && mktemp -d "$0/build.hermes-stacks.XXXXXX"', "{{ hermes_builder_folder }}"]
    expand_argument_vars: false
  register: __hermes_builder_work
  changed_when: true

- name: Build
  when: not ansible_check_mode
  block:
    - name: Upload the source of {{ hermes_builder_what }}
      ansible.builtin.copy:
        src: "{{ hermes_builder_upload }}"
        dest: "{{ __hermes_builder_work.stdout }}/upload"
        mode: "0644"
      when: hermes_builder_upload != ''

    - name: Build {{ hermes_builder_what }}
      ansible.builtin.command:
        argv: [bash, -c, "{{ lookup('ansible.builtin.file', 'functions.sh') }}\n{{ hermes_builder_script }}"]
        expand_argument_vars: false
      environment: >-
        {{ hermes_builder_variables | combine({
             'WORK': __hermes_builder_work.stdout,
             'BUILDER': __hermes_builder_account if hermes_builder_separate else ''}) }}
      changed_when: true
  always:
    - name: Remove the build's files
      ansible.builtin.file:
        path: "{{ __hermes_builder_work.stdout }}"
        state: absent
