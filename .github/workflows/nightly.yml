# Needs the repository variables BAKERY_ROLE_ARN and BAKERY_REGION; aws/account.yaml makes the role.
# Gates launch GPU nodes, so they run only if the variable BAKERY_GPU_SPEND is true.
name: Nightly

on:
  schedule:
    - cron: "23 3 * * *" # runs on the hour are the first to be dropped
  workflow_dispatch:
    inputs:
      recipe:
        description: A recipe, or empty for all
        required: false
        default: ""

permissions: {}

# A second run beside the first would need the quotas twice.
concurrency:
  group: nightly

jobs:
  matrix:
    name: List the recipes
    if: vars.BAKERY_ROLE_ARN != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: read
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
      - name: Group the recipes by their root
        id: matrix
        env:
          RECIPE: ${{ inputs.recipe }}
        run: bakery ci matrix -- "$RECIPE"

  bake:
    name: ${{ matrix.job.name }}
    needs: matrix
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    permissions:
      contents: read
      id-token: write # to assume the AWS role
    strategy:
      fail-fast: false
      # Each job needs its own vCPUs and Elastic IPs. `bakery doctor` reads this number and checks the quotas for it.
      max-parallel: 1
      matrix:
        job: ${{ fromJSON(needs.matrix.outputs.jobs) }}
    env:
      BAKERY_RUN_ID: gh-${{ github.run_id }}-${{ github.run_attempt }}-${{ matrix.job.name }}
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
      - name: Log in to AWS for as long as a job can last
        uses: aws-actions/configure-aws-credentials@8df5847569e6427dd6c4fb1cf565c83acfa8afa7 # v6.0.0
        with:
          role-to-assume: ${{ vars.BAKERY_ROLE_ARN }}
          aws-region: ${{ vars.BAKERY_REGION }}
          role-duration-seconds: 22500
      # With exec, so that a cancellation's signal reaches bakery and not only the shell.
      - name: build --refresh-base, qualify --promote, publish and prune
        timeout-minutes: 335
        env:
          RECIPES: ${{ matrix.job.recipes }}
          BAKERY_GPU_SPEND: ${{ vars.BAKERY_GPU_SPEND || 'false' }}
          WANDB_API_KEY: ${{ secrets.WANDB_API_KEY }}
          # The recipes' `secrets`, as {"NAME": "value"}. A line like the one above passes one by itself.
          BAKERY_SECRETS: ${{ secrets.BAKERY_SECRETS }}
        run: exec bakery ci nightly -- "$RECIPES"
      - name: Sweep what this run left
        if: always()
        run: bakery sweep --run "$BAKERY_RUN_ID" --yes
      - name: Sweep what has expired
        if: always()
        run: bakery sweep --yes
      # By name, because the folder above these also holds SSH keys.
      - name: Keep the logs and the offline W&B runs
        if: always()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: logs-${{ matrix.job.name }}-${{ github.run_attempt }}
          if-no-files-found: ignore
          retention-days: 30
          path: |
            ~/.local/state/bakery/logs
            ~/.local/state/bakery/results
            ~/.local/state/bakery/wandb/offline-run-*/*.wandb
            ~/.local/state/bakery/wandb/offline-run-*/files
            ~/.local/state/bakery/wandb-data
