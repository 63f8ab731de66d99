name: Refresh the knowledge

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

concurrency: refresh

jobs:
  refresh:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13" # the newest syntax that the linker can parse is the interpreter's own
      - run: pip install -e ".[dev]"
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/mlpin
          key: refresh-${{ github.run_id }}
          restore-keys: refresh-
      - run: mlpin refresh | tee "$RUNNER_TEMP/unread.txt"
        shell: bash
      - uses: actions/cache/save@v4
        if: always() # so that a run which was cut short is resumed
        with:
          path: ~/.cache/mlpin
          key: refresh-${{ github.run_id }}
      - run: pytest
      - name: Propose the change
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add knowledge/mlpin_knowledge/derived
          git diff --cached --quiet && exit 0
          title="Refresh the knowledge to $(date -u +%F)"
          git switch -c "refresh/$GITHUB_RUN_ID"
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit -m "$title"
          git push origin HEAD
          gh pr create --title "$title" --body-file "$RUNNER_TEMP/unread.txt"
