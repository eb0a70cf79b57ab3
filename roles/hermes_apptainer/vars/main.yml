__hermes_apptainer_as_account: "{{ ['runuser', '-u', hermes_apptainer_account, '--'] if hermes_apptainer_account else [] }}"
# Never as root: a program at a path of the stack's choice may be the account's to replace.
__hermes_apptainer_command: "{{ __hermes_apptainer_as_account + [hermes_apptainer_program] }}"
__hermes_apptainer_recent: >-
  cd / && {{ __hermes_apptainer_command | map('quote') | join(' ') }} --version | grep -Eq '^apptainer version (1\.[1-9]|[2-9])'
__hermes_apptainer_may_install: "{{ hermes_stacks_root | default(true) and '/' not in hermes_apptainer_program }}"
__hermes_apptainer_need:
  name: Apptainer 1.1 or later
  test: "{{ __hermes_apptainer_recent }}"
  hint: >-
    {{ hermes_apptainer_program ~ ' is not that; correct singularity.path' if '/' in hermes_apptainer_program else
       'install it, or set singularity.path if it is off the PATH (`module load apptainer; command -v apptainer`).
       On Debian, which has no package, singularity.package can name a .deb from
       https://github.com/apptainer/apptainer/releases' }}
__hermes_apptainer_packages: {Ubuntu: [apptainer], RedHat: [apptainer]}
__hermes_apptainer_epel:
  name: the EPEL repository
  test: dnf repolist | grep -qi epel
  hint: enable it as Fedora's EPEL documentation says for this system
  Rocky: [epel-release]
  AlmaLinux: [epel-release]
  CentOS: [epel-release]
__hermes_apptainer_controllers: {cpus: cpu, memory: memory, processes: pids}
__hermes_apptainer_unenforced: >-
  {{ __hermes_apptainer_controllers | dict2items | selectattr('key', 'in', hermes_apptainer_limits)
     | rejectattr('value', 'in', __hermes_apptainer_delegated.stdout.split()) | map(attribute='key') }}
