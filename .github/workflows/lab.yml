name: Run the lab

on:
  schedule:
    - cron: "43 2 * * 3"
  workflow_dispatch:

permissions:
  contents: read

concurrency: lab

jobs:
  sweep:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.9
            3.10
            3.12
            3.13
            3.11
      - run: pip install -e .
      - run: mlpin lab sweep --shard ${{ matrix.shard }}/${{ strategy.job-total }} --seed "$GITHUB_RUN_NUMBER" --keep-free 2
        timeout-minutes: 170
      - name: Collect what is new
        if: always() # a shard that ran out of time or disk has still recorded something
        run: git ls-files --others --modified knowledge/mlpin_knowledge/runs | tar -cf runs-${{ matrix.shard }}.tar -T -
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: runs-${{ matrix.shard }}
          path: runs-${{ matrix.shard }}.tar

  merge:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -e .
      - uses: actions/download-artifact@v4
        with:
          path: ${{ runner.temp }}/shards
          merge-multiple: true
      - name: Propose the runs, with the failures that still need a rule
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          for shard in "$RUNNER_TEMP"/shards/*.tar; do tar -xf "$shard"; done
          git add knowledge/mlpin_knowledge/runs
          git diff --cached --quiet && exit 0
          { echo '```'; mlpin lab audit | tail -n 150; echo '```'; } > "$RUNNER_TEMP/audit.md"
          title="Record the runs of $(date -u +%F)"
          git switch -c "lab/$GITHUB_RUN_ID"
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit -m "$title"
          git push origin HEAD
          gh pr create --title "$title" --body-file "$RUNNER_TEMP/audit.md"
