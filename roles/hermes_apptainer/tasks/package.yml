- name: Refuse a package for another system
  ansible.builtin.fail:
    msg: singularity.package is a .deb, and this system has Apptainer in its repositories. Remove the key.
  when: ansible_facts.pkg_mgr != 'apt'

- name: Install the package
  become: true
  become_user: root
  block:
    - name: Make room for the package
      ansible.builtin.tempfile:
        state: directory
        prefix: hermes-stacks-apptainer-
      register: __hermes_apptainer_download

    - name: Download Apptainer
      ansible.builtin.get_url:
        url: "{{ hermes_apptainer_package_url }}"
        dest: "{{ __hermes_apptainer_download.path }}/apptainer.deb"
        mode: "0600"
      when: hermes_apptainer_package_url != ''

    - name: Upload Apptainer
      ansible.builtin.copy:
        src: "{{ hermes_apptainer_package_file }}"
        dest: "{{ __hermes_apptainer_download.path }}/apptainer.deb"
        mode: "0600"
      when: hermes_apptainer_package_file != ''

    - name: Read the package's checksum
      ansible.builtin.stat:
        path: "{{ __hermes_apptainer_download.path }}/apptainer.deb"
        checksum_algorithm: sha256
      register: __hermes_apptainer_package

    - name: Refuse another package
      ansible.builtin.fail:
        msg: >-
          the package has the checksum {{ __hermes_apptainer_package.stat.checksum }}, which is not
          singularity.package.sha256, so it was not installed. Compare both with the release's own.
      when: __hermes_apptainer_package.stat.checksum != hermes_apptainer_package_sha256

    - name: Update the package lists
      ansible.builtin.apt:
        update_cache: true
        lock_timeout: 60

    - name: Install Apptainer's package
      ansible.builtin.apt:
        deb: "{{ __hermes_apptainer_download.path }}/apptainer.deb"
        install_recommends: false
        lock_timeout: 60
  always:
    - name: Remove the download
      ansible.builtin.file:
        path: "{{ __hermes_apptainer_download.path }}"
        state: absent
      when: __hermes_apptainer_download.path is defined
