__hermes_browser_needs:
  - name: Chromium
    test: "{{ hermes_browser_chromium | map('quote') | map('regex_replace', '^', 'test -x ') | join(' || ') }}"
    Debian: [chromium, fonts-dejavu-core, ca-certificates]
    Ubuntu: []
    RedHat: [chromium]
    hint: Chromium, or Google Chrome from its .deb. Ubuntu's Chromium is a snap, which cannot run in a sandbox
__hermes_browser_package: "{{ hermes_browser_driver }}.tgz"
