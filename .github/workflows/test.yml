name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
          cache: pip
      # scripts/setup installs Renode from conda-forge with it.
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      # The runner sets CI, so a missing compiler or emulator fails the tests that need it.
      - run: scripts/test
