# Free: no AWS account is used. Amazon Linux and Ubuntu start from their official container images.
name: Rehearse

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: rehearse-${{ github.ref }}
  cancel-in-progress: true

jobs:
  check:
    name: Check the recipes
    runs-on: ubuntu-24.04
    outputs:
      jobs: ${{ steps.matrix.outputs.jobs }}
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - name: Install bakery
        run: |
          python3 -m venv "$RUNNER_TEMP/bakery"
          "$RUNNER_TEMP/bakery/bin/pip" install --quiet -r .github/bakery-requirements.txt
          echo "$RUNNER_TEMP/bakery/bin" >>"$GITHUB_PATH"
      - name: Check that the versions go together
        run: bakery check --all
      - name: Group the recipes by their root
        id: matrix
        run: bakery ci matrix --rehearsal

  bake:
    name: ${{ matrix.job.name }}
    needs: check
    if: needs.check.outputs.jobs != '[]'
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        job: ${{ fromJSON(needs.check.outputs.jobs) }}
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - name: Install bakery
        run: |
          python3 -m venv "$RUNNER_TEMP/bakery"
          "$RUNNER_TEMP/bakery/bin/pip" install --quiet -r .github/bakery-requirements.txt
          echo "$RUNNER_TEMP/bakery/bin" >>"$GITHUB_PATH"
      - name: Install the local cloud's tools
        run: sudo apt-get update && sudo apt-get install --yes podman crun mmdebstrap debian-archive-keyring
      - name: Bake on the local cloud
        env:
          RECIPES: ${{ matrix.job.recipes }}
        run: xargs sudo -EH "$(command -v bakery)" build --local -- <<<"$RECIPES"
