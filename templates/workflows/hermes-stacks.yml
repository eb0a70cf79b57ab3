# Copy to .github/workflows/. docs/ci.md says which secrets and variables it needs.
name: hermes-stacks

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # All that a pull request gets. It needs no secret, and reaches no host.
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      stacks: ${{ steps.list.outputs.stacks }}
      promoted: ${{ steps.list.outputs.promoted }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install --quiet --requirement requirements.txt
      - run: hermes-stacks check --all
      - id: list
        run: |
          listed=$(hermes-stacks list --json | jq '[.stacks[] | select(.host != "local")]')
          echo "stacks=$(jq -c 'map(select(.promote_from | not) | .stack)' <<< "$listed")" >> "$GITHUB_OUTPUT"
          echo "promoted=$(jq -c 'map(select(.promote_from) | .stack)' <<< "$listed")" >> "$GITHUB_OUTPUT"

  stack:
    name: ${{ matrix.stack }}
    needs: check
    # Even a preview runs the branch's code with the hosts' key, so only main gets here.
    if: needs.check.outputs.stacks != '[]' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        stack: ${{ fromJSON(needs.check.outputs.stacks) }}
    # It holds every secret, and must admit only main: a branch can edit the line above, but not that rule.
    environment: ${{ matrix.stack }}
    # A run that changes a host is never cancelled by a later one.
    concurrency: ${{ github.event_name == 'push' && 'up' || github.run_id }}-${{ matrix.stack }}
    env: &variables
      STACK: ${{ matrix.stack }}
      PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
    steps: &steps
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
      - uses: pulumi/actions@v7
        with:
          pulumi-version: 3.280.0
      - run: pip install --quiet --requirement requirements.txt

      - name: Add the keys
        env:
          SSH_KEY: ${{ secrets.SSH_KEY }}
          SSH_KNOWN_HOSTS: ${{ vars.SSH_KNOWN_HOSTS }}
          STACK_KEY: ${{ secrets.STACK_KEY }}
          STATE_KEY_ID: ${{ secrets.STATE_KEY_ID }}
          STATE_KEY_SECRET: ${{ secrets.STATE_KEY_SECRET }}
        run: |
          : "${PULUMI_BACKEND_URL:?}" "${SSH_KEY:?}" "${SSH_KNOWN_HOSTS:?}"
          umask 077
          mkdir -p ~/.ssh ~/.aws .keys
          printenv SSH_KEY > ~/.ssh/id_ed25519
          printenv SSH_KNOWN_HOSTS > ~/.ssh/known_hosts
          printenv STACK_KEY > ".keys/$STACK.key"
          printf '[default]\naws_access_key_id=%s\naws_secret_access_key=%s\n' \
            "$STATE_KEY_ID" "$STATE_KEY_SECRET" > ~/.aws/credentials

      - name: Up
        if: github.event_name == 'push'
        run: hermes-stacks up "$STACK" --yes

      - name: Drift
        id: drift
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
        run: hermes-stacks drift "$STACK"

      - name: Verify
        id: verify
        if: ${{ !cancelled() && steps.drift.outcome != 'skipped' }}
        run: hermes-stacks verify "$STACK" --markdown "$GITHUB_STEP_SUMMARY" --junit report.xml --html report.html

      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() && steps.verify.outcome != 'skipped' }}
        with:
          name: report-${{ matrix.stack }}
          path: report.*

  # The stacks with `promote_from`. They run even after a failure above: `up` then refuses what is not proven,
  # and still applies a new secret or limit.
  promoted:
    name: ${{ matrix.stack }}
    needs: [check, stack]
    if: >-
      !cancelled() && needs.check.result == 'success' && needs.check.outputs.promoted != '[]'
      && github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        stack: ${{ fromJSON(needs.check.outputs.promoted) }}
    environment: ${{ matrix.stack }}
    concurrency: ${{ github.event_name == 'push' && 'up' || github.run_id }}-${{ matrix.stack }}
    env: *variables
    steps: *steps
