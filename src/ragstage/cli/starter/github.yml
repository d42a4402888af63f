name: ragstage

on:
  pull_request:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: ragstage-${{ github.ref }}
  cancel-in-progress: true

jobs:
  evaluate:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip

      # requirements.txt lists what your pipeline needs, and ragstage as: ragstage @ git+URL
      - run: pip install -r requirements.txt

      - name: Cache the local judge's model
        uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: ragstage-model-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('requirements.txt') }}

      - name: Fetch the judge's earlier replies
        uses: actions/cache/restore@v4
        with:
          path: replies.jsonl.gz
          key: ragstage-replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ragstage-replies-

      - if: hashFiles('replies.jsonl.gz') != ''
        run: ragstage cache restore replies.jsonl.gz

      - name: Run the smoke set on a pull request, and else every case
        env:
          SMOKE: ${{ github.event_name == 'pull_request' && '--smoke' || '' }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: ragstage run ${SMOKE:+"$SMOKE"}

      - name: Gate
        run: ragstage gate --out ragstage.md

      - name: Write the reports
        if: ${{ !cancelled() }}
        run: |
          ragstage cache save replies.jsonl.gz
          ragstage report --out ragstage.html
          test -f ragstage.md || ragstage report --out ragstage.md
          cat ragstage.md >> "$GITHUB_STEP_SUMMARY"

      - if: ${{ !cancelled() && hashFiles('replies.jsonl.gz') != '' }}
        uses: actions/cache/save@v4
        with:
          path: replies.jsonl.gz
          key: ragstage-replies-${{ github.run_id }}-${{ github.run_attempt }}

      # The report holds your questions, answers and chunks: anyone who can read the repository can fetch it.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: ragstage-report
          path: ragstage.html

      # For one history in the team, set the variable RAGSTAGE_SERVER to the https:// address of a shared
      # 'ragstage serve', and the secret RAGSTAGE_TOKEN to its token.
      - name: Send the run to the team's history
        if: ${{ !cancelled() && vars.RAGSTAGE_SERVER != '' && github.event_name != 'pull_request' }}
        env:
          SERVER: ${{ vars.RAGSTAGE_SERVER }}
          RAGSTAGE_TOKEN: ${{ secrets.RAGSTAGE_TOKEN }}
        run: ragstage push latest --to "$SERVER"

      - name: Comment on the pull request
        if: ${{ !cancelled() && github.event.pull_request.head.repo.full_name == github.repository }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file ragstage.md --edit-last --create-if-none
