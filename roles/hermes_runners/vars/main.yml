__hermes_runners_npx_needs:
  - {name: npx, test: command -v npx, Debian: [npm, ca-certificates], RedHat: [npm]}
__hermes_runners_uv_needs:
  - {name: Python with venv, test: "python3 -Ic 'import ensurepip'", Debian: [python3-venv], RedHat: [python3]}
