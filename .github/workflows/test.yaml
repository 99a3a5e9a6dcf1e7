name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        kubernetes: ${{ fromJSON(github.event_name == 'schedule' && '["1.34.3", "1.31"]' || '["1.34.3"]') }}
    env:
      BERTH_E2E_KUBERNETES: ${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt && rustup default 1.95
      - uses: Swatinem/rust-cache@v2
      - uses: actions/cache@v4
        with:
          path: ~/.cache/berth-e2e
          key: programs-${{ matrix.kubernetes }}-${{ hashFiles('e2e/src/programs/**') }}
      - name: Allow the user namespace in which a test runs the Deployment's container
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
      - name: Compare with kube-scheduler on clusters that no run has seen
        if: github.event_name == 'schedule' && matrix.kubernetes == '1.34.3'
        run: PARITY_SEED=$((GITHUB_RUN_NUMBER * 100)) PARITY_CLUSTERS=100 cargo test --workspace --test cluster berth_decides
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: differences-${{ matrix.kubernetes }}
          path: target/tmp/parity-*
          if-no-files-found: ignore

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag berth .
      - run: docker run --rm --read-only --cap-drop=ALL berth --version
