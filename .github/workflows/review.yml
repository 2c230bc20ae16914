# Reports how a pull request changes the experiments, and fails if it makes one of them slower.
# To use it elsewhere, copy this file, and change `env` and the step that installs runner.
name: Review experiments

# The branch's code runs here, so it must get no secret and no write access. That rules out `pull_request_target`.
on: pull_request
permissions:
  contents: read

env:
  # The experiments to plan, as git pathspecs, and those to measure.
  PLAN: ":(glob)experiments/*.toml :(glob)experiments/mpi/*.toml"
  MEASURE: experiments/compress.toml experiments/scaling.toml experiments/transpose.toml
  # A shared machine is noisy, so the threshold is wide.
  FLAGS: --profile quick --threshold 5% --max-time 2m
  BASE: ${{ github.event.pull_request.base.sha }}

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false

      # In another project: cargo install --locked --git <this repository's URL>
      - name: Install runner
        run: cargo install --locked --path .

      - name: Plan
        shell: bash
        run: |
          read -ra patterns <<<"$PLAN"
          mapfile -d '' files < <({
            git ls-files -z -- "${patterns[@]}"
            git diff -z --name-only --no-renames --diff-filter=D "$BASE" -- "${patterns[@]}"
          })
          runner plan --against "$BASE" --format markdown -- "${files[@]}" >>"$GITHUB_STEP_SUMMARY"

      - name: Measure
        shell: bash
        run: |
          read -ra files <<<"$MEASURE"
          read -ra flags <<<"$FLAGS"
          status=0
          for file in "${files[@]}"; do
            printf '\n## Measured: %s\n\n' "$file" >>"$GITHUB_STEP_SUMMARY"
            if git cat-file -e "$BASE:$file" 2>/dev/null; then
              runner run "$file" --against "$BASE" "${flags[@]}" --format markdown >>"$GITHUB_STEP_SUMMARY" || status=1
            else
              echo "It is new, so there is nothing to compare it with." >>"$GITHUB_STEP_SUMMARY"
            fi
          done
          exit "$status"
