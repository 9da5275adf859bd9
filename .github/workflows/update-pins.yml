# The repository must allow Actions to create pull requests.
name: Update pins

on:
  schedule:
    - cron: "41 5 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: update-pins

jobs:
  propose:
    name: Propose newer pins
    if: vars.BAKERY_ROLE_ARN != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: write # to push the branch
      pull-requests: write # to propose it
      id-token: write # to look base images up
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
      - name: Log in to AWS, only to look images up
        uses: aws-actions/configure-aws-credentials@8df5847569e6427dd6c4fb1cf565c83acfa8afa7 # v6.0.0
        with:
          role-to-assume: ${{ vars.BAKERY_ROLE_ARN }}
          aws-region: ${{ vars.BAKERY_REGION }}
          inline-session-policy: >-
            {"Version": "2012-10-17",
            "Statement": [{"Effect": "Allow", "Action": ["ec2:DescribeImages", "ssm:GetParameter"], "Resource": "*"}]}
      - name: Move the pins
        env:
          BAKERY_SECRETS: ${{ secrets.BAKERY_SECRETS }} # for a private package index
        run: bakery lock --all --update >"$RUNNER_TEMP/moved"
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add bakery.lock
          git diff --cached --quiet && exit
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Update the pins in bakery.lock'
          gh auth setup-git
          git push --force origin HEAD:refs/heads/bakery/update-pins
          head -c 60000 "$RUNNER_TEMP/moved" | sed 's/^/    /' >"$RUNNER_TEMP/body"
          gh pr create --head bakery/update-pins --title 'Update the pins' --body-file "$RUNNER_TEMP/body" ||
            gh pr edit bakery/update-pins --body-file "$RUNNER_TEMP/body"

  # This runs code of releases that nobody has looked at, so it may only read, and hands a patch to the next job.
  resolve:
    name: Find newer Python packages
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      patch: ${{ steps.patch.outputs.patch }}
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      # Without bakery, so that this also mends constraints that no longer fit it.
      - name: Move the constraints
        run: |
          bin=$RUNNER_TEMP/uv/bin pins=.github/bakery-constraints.txt
          if [ -L "$pins" ] && [ -f Makefile ]; then # bakery's own repository, which pins its test tools too
            make constraints UPGRADE=--upgrade
            # A newer botocore or moto brings instance types. If this fails, the pull request's tests say why.
            make .venv/ready
            .venv/bin/python scripts/instance_types.py || true
            exit
          fi
          python3 -m venv "$RUNNER_TEMP/uv"
          "$bin/pip" install --quiet --constraint "$pins" uv
          # hatchling builds bakery, and setuptools builds packer-py.
          printf '%s\n' hatchling setuptools | "$bin/uv" pip compile --quiet - .github/bakery-requirements.txt --upgrade \
            --no-emit-package efa-bakery --universal --python-version 3.11 --no-header --no-annotate --output-file "$pins"
      - name: Hand the change on
        id: patch
        run: echo "patch=$(git diff | base64 --wrap=0)" >>"$GITHUB_OUTPUT"

  constraints:
    name: Propose newer Python packages
    needs: resolve
    if: needs.resolve.outputs.patch != ''
    runs-on: ubuntu-24.04
    permissions:
      contents: write # to push the branch
      pull-requests: write # to propose it
    steps:
      - uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - name: Open or update the pull request
        env:
          GH_TOKEN: ${{ github.token }}
          PATCH: ${{ needs.resolve.outputs.patch }}
        run: |
          base64 --decode <<<"$PATCH" | git apply --include='*constraints.txt' --include=bakery/catalog/instance_types.csv
          {
            echo 'These versions are not tested yet. If no checks start, close and reopen this pull request.'
            echo
            git diff --unified=0 | sed -n 's/^[-+][a-z0-9]/    &/p'
          } >"$RUNNER_TEMP/body"
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --all --message 'Update the Python constraints'
          gh auth setup-git
          git push --force origin HEAD:refs/heads/bakery/update-constraints
          gh pr create --head bakery/update-constraints --title 'Update the Python constraints' --body-file "$RUNNER_TEMP/body" ||
            gh pr edit bakery/update-constraints --body-file "$RUNNER_TEMP/body"
