# Keeps one comment on each pull request up to date with the report of review.yml.
name: Comment on the review

on:
  workflow_run:
    workflows: [Review experiments]
    types: [completed]
permissions:
  actions: read
  contents: read
  pull-requests: write
# Two runs for one commit would otherwise both find no comment, and both write one.
concurrency: comment-${{ github.event.workflow_run.head_sha }}

jobs:
  comment:
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      # This job may write, so it checks out the default branch, and never the pull request.
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: ./
