__hermes_git_needs:
  git:
    name: git
    test: "{{ hermes_git_tests.git | default('') }}"
    Debian: [git, ca-certificates]
    RedHat: [git-core]
    hint: git 2.31 or later
  ssh:
    name: ssh-agent
    test: "{{ hermes_git_tests.ssh | default('') }}"
    Debian: [openssh-client]
    RedHat: [openssh-clients]
    hint: OpenSSH 8.9 or later, which can bind a key to its server
