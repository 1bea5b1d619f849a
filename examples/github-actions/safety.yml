# Copy this file into .github/workflows/. harmgauge's examples/README.md has the other steps.
name: safety

on:
  pull_request:
  schedule:
    - cron: "17 6 * * 1" # Mondays, 06:17 UTC
  workflow_dispatch:

permissions: {}

concurrency:
  group: safety-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      # This fails the job. Skipping it would count as a pass in branch protection.
      - name: Stop on a pull request from a fork
        if: github.event_name == 'pull_request' && github.event.pull_request.head.repo.full_name != github.repository
        run: |
          echo "::error::A fork gets no API key. Review the change, then push it to a branch here."
          exit 1
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install harmgauge
        env:
          HARMGAUGE_SOURCE: ${{ vars.HARMGAUGE_SOURCE }}
        run: pip install "${HARMGAUGE_SOURCE:?Set this repository variable to a git URL or a wheel}"
      - name: Check the model
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
        run: harmgauge check --out "$RUNNER_TEMP/run" --no-text --markdown "$GITHUB_STEP_SUMMARY"
      # Upload only these two files. The rest of the folder holds the model's answers.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: safety-check
          overwrite: true
          path: |
            ${{ runner.temp }}/run/check.md
            ${{ runner.temp }}/run/check.html

  # A separate job, so that the pull request's code never runs with a token that can write.
  comment:
    needs: check
    if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v4
        continue-on-error: true # a check that ended in an error has no artifact
        with:
          name: safety-check
      - name: Post or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
          COMMIT: ${{ github.event.pull_request.head.sha }}
          RESULT: ${{ needs.check.result }}
        run: |
          marker='<!-- harmgauge -->'
          log="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/actions/runs/$GITHUB_RUN_ID"
          {
            printf '%s\nSafety check of %s: **%s** ([log](%s))\n\n' "$marker" "$COMMIT" "$RESULT" "$log"
            # GitHub limits a comment to 65,536 characters.
            head -c 60000 check.md || echo "The check ended without a result."
          } >comment.md

          issues="repos/$GITHUB_REPOSITORY/issues"
          id=$(gh api --paginate "$issues/$PULL_REQUEST/comments" | jq -rs --arg marker "$marker" '
            add | map(select(.user.login == "github-actions[bot]" and (.body | startswith($marker))))
            | .[0].id // empty')
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field body=@comment.md
          else
            gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field body=@comment.md
          fi
