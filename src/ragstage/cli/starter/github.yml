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
    env:
      NO_SECRETS: ${{ github.event_name == 'pull_request' && (github.event.pull_request.head.repo.full_name != github.repository || github.actor == 'dependabot[bot]') }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
          cache: pip

      # requirements.txt lists what your pipeline needs, and ragstage as: ragstage @ git+URL
      - run: pip install -r requirements.txt

      - name: Cache the local judge's model
        uses: actions/cache@v6
        with:
          path: ~/.cache/huggingface
          key: ragstage-model-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('requirements.txt') }}

      - name: Fetch the judge's earlier replies
        uses: actions/cache/restore@v6
        with:
          path: replies.jsonl.gz
          key: ragstage-replies-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: ragstage-replies-

      - if: hashFiles('replies.jsonl.gz') != ''
        run: ragstage cache restore replies.jsonl.gz

      # Pull requests from forks and from Dependabot get no secrets. An app or a judge that needs a key fails
      # there, and the job fails with it, since an unchecked change must not look checked.
      - name: Run the smoke set on a pull request, and else every case
        id: run
        env:
          SMOKE: ${{ github.event_name == 'pull_request' && '--smoke' || '' }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: ragstage run ${SMOKE:+"$SMOKE"}

      - name: Say that this pull request had no secrets
        if: ${{ failure() && steps.run.outcome == 'failure' && env.NO_SECRETS == 'true' }}
        run: |
          note="Pull requests from forks and Dependabot get no secrets. If the run failed for want of a key,"
          note="$note review the change and push it to a branch of this repository, or add a Dependabot secret."
          echo "::error title=Not evaluated::$note"
          echo "$note" >> "$GITHUB_STEP_SUMMARY"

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
        uses: actions/cache/save@v6
        with:
          path: replies.jsonl.gz
          key: ragstage-replies-${{ github.run_id }}-${{ github.run_attempt }}

      # The report holds your questions, answers and chunks: anyone who can read the repository can fetch it.
      - if: ${{ !cancelled() && hashFiles('ragstage.html') != '' }}
        uses: actions/upload-artifact@v7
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

      # Without secrets the token may be read-only. The job summary has the same text.
      - name: Comment on the pull request
        if: ${{ !cancelled() && github.event_name == 'pull_request' && env.NO_SECRETS != 'true' && hashFiles('ragstage.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file ragstage.md --edit-last --create-if-none
