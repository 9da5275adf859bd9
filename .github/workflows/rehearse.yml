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
          bin=$RUNNER_TEMP/bakery/bin pins=.github/bakery-constraints.txt
          python3 -m venv "$RUNNER_TEMP/bakery"
          "$bin/pip" install --quiet --constraint "$pins" uv
          "$bin/uv" pip install --quiet --python "$bin/python" --constraints "$pins" --build-constraints "$pins" \
            --requirements .github/bakery-requirements.txt
          echo "$bin" >>"$GITHUB_PATH"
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
    timeout-minutes: 360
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
          bin=$RUNNER_TEMP/bakery/bin pins=.github/bakery-constraints.txt
          python3 -m venv "$RUNNER_TEMP/bakery"
          "$bin/pip" install --quiet --constraint "$pins" uv
          "$bin/uv" pip install --quiet --python "$bin/python" --constraints "$pins" --build-constraints "$pins" \
            --requirements .github/bakery-requirements.txt
          echo "$bin" >>"$GITHUB_PATH"
      # GitHub promises 14 GB, and a CUDA image is on disk several times: as layers, and as the disk that QEMU boots.
      - name: Make room on a runner that is thrown away afterwards
        if: runner.environment == 'github-hosted'
        run: |
          sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift /opt/hostedtoolcache
          df -h /
      - name: Install the local cloud's tools
        run: |
          packages=(mmdebstrap debian-archive-keyring e2fsprogs)
          if [ "$(uname -m)" = aarch64 ]; then packages+=(qemu-system-arm); else packages+=(qemu-system-x86); fi
          # GitHub's runners have a newer Podman than the system's.
          command -v podman >/dev/null || packages+=(podman crun netavark iptables)
          sudo apt-get update --quiet || true
          sudo apt-get install --yes --quiet --no-remove --no-install-recommends "${packages[@]}"
      # Amazon Linux 2's systemd predates cgroups v2, and crun can only lend it a hierarchy that the host has.
      - name: Mount systemd's cgroup v1 hierarchy
        run: |
          grep -q name=systemd /proc/mounts && exit
          sudo mkdir -p /sys/fs/cgroup/systemd
          sudo mount cgroup -t cgroup /sys/fs/cgroup/systemd -o none,name=systemd,xattr
      - name: Bake on the local cloud, and boot each image on its own kernel
        timeout-minutes: 345
        env:
          RECIPES: ${{ matrix.job.recipes }}
          BAKERY_HOME: ${{ runner.temp }}/state
          BAKERY_SECRETS: ${{ secrets.BAKERY_SECRETS }} # a fork's pull request gets none
        run: xargs sudo -EH "$(command -v bakery)" build --local --kernel -- <<<"$RECIPES"
      - name: Copy the logs, which belong to root
        if: failure()
        run: |
          sudo test -d "$RUNNER_TEMP/state/local/logs" || exit 0
          sudo cp -r "$RUNNER_TEMP/state/local/logs" "$RUNNER_TEMP/logs"
          sudo chown -R "$(id -u)" "$RUNNER_TEMP/logs"
      - name: Keep the logs of a failure
        if: failure()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: logs-${{ matrix.job.name }}-${{ github.run_attempt }}
          if-no-files-found: ignore
          retention-days: 30
          path: ${{ runner.temp }}/logs
