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
          python3 -m venv "$RUNNER_TEMP/bakery"
          "$RUNNER_TEMP/bakery/bin/pip" install --quiet -r .github/bakery-requirements.txt
          echo "$RUNNER_TEMP/bakery/bin" >>"$GITHUB_PATH"
      - name: Log in to AWS
        uses: aws-actions/configure-aws-credentials@8df5847569e6427dd6c4fb1cf565c83acfa8afa7 # v6.0.0
        with:
          role-to-assume: ${{ vars.BAKERY_ROLE_ARN }}
          aws-region: ${{ vars.BAKERY_REGION }}
      - name: Move the pins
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
