# Reports how a pull request changes the experiments, and fails if it makes one of them slower.
name: Review experiments

# The branch's code runs here, so it must get no secret and no write access. comment.yml posts the report.
on: pull_request
permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      # This is the branch's own action, so it builds the branch's own runner.
      - uses: ./
        with:
          measure: experiments/compress.toml experiments/scaling.toml experiments/transpose.toml
          plan: experiments/*.toml experiments/mpi/*.toml
          flags: --profile quick
