# The tests that are too slow for a pull request. No AWS account is used.
name: Slow tests

on:
  schedule:
    - cron: "17 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: slow-${{ github.ref }}

jobs:
  slow:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 360 # the most that GitHub allows
    strategy:
      fail-fast: false
      # The injected faults alone take well over an hour, so they get a runner of their own.
      matrix:
        include:
          - { name: Injected faults, tests: test_faults }
          - { name: All the others, tests: not test_faults }
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          fetch-depth: 0 # one test installs the released commit
          persist-credentials: false
      # GitHub promises 14 GB, and the images with PyTorch and CUDA take several each.
      - name: Make room on a runner that is thrown away afterwards
        if: runner.environment == 'github-hosted'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift /opt/hostedtoolcache
          df -h /
      - name: Run the slow tests
        env:
          PYTEST_ADDOPTS: -k "${{ matrix.tests }}" --durations=20
        run: make slow
