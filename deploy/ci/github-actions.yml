# Copy to .github/workflows/llmguard.yml. docs/evals.md explains the files that it names.
name: llmguard

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Retrieval and the checks, on each change. No judge is paid.
  checks:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt # your app and llmguard
      - name: Evaluate
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          llmguard eval evals/golden.jsonl --no-judge
          --retriever app:search --target app:answer --floor recall=0.8
          --baseline evals/checks-baseline.json --out reports/run.json
          --markdown reports/summary.md --html reports/report.html
      - if: ${{ !cancelled() && hashFiles('reports/summary.md') != '' }}
        run: cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: llmguard-checks
          path: reports

  # The judge, as the median of three verdicts, every night.
  judge:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      # Earlier runs draw the trend, and an unfinished one is resumed when its job is run again.
      - uses: actions/cache/restore@v4
        with:
          path: runs
          key: llmguard-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: llmguard-
      - name: Evaluate
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          llmguard eval evals/golden.jsonl
          --retriever app:search --target app:answer
          --judge-model gpt-4o-mini --judge-url https://api.openai.com/v1 --judge-repeats 3 --max-cost 5
          --label "commit=$GITHUB_SHA"
          --baseline evals/judge-baseline.json --out "runs/$GITHUB_RUN_ID.json"
          --markdown reports/summary.md --html reports/report.html
      - if: ${{ !cancelled() && hashFiles('reports/summary.md') != '' }}
        run: cat reports/summary.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ always() }}
        uses: actions/cache/save@v4
        with:
          path: runs
          key: llmguard-${{ github.run_id }}-${{ github.run_attempt }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: llmguard-judge
          path: |
            reports
            runs/${{ github.run_id }}.json
