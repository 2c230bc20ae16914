# The manual is docs/action.md. The steps' scripts are in .github/action/, and their tests in tests/action/.
name: Review experiments with runner
description: Says what a pull request changes in your experiments, and fails if it makes one of them slower.

inputs:
  measure:
    description: The experiment files to measure on both sides, as names or globs. Each must match a file.
  plan:
    description: Further experiment files, whose changes are reported but which aren't measured.
  threshold:
    description: The smallest change that counts as better or worse. It is wide, since a shared machine is noisy.
    default: 5%
  max-time:
    description: The time limit for the rounds of each file.
    default: 2m
  flags:
    description: Further flags of `runner run`, such as `--profile quick --strict`.
  against:
    description: The revision to compare with. For a pull request, the default is its merge commit's first parent.
  binary:
    description: The path of a runner to use, instead of installing the one that belongs to this version of the action.
  install-only:
    description: Whether to stop once runner is on the PATH.
    default: "false"

runs:
  using: composite
  # Inputs reach the scripts only as variables, so that no text in them is ever taken for a command.
  steps:
    - name: Look for a prebuilt runner
      id: prebuilt
      if: github.event_name != 'workflow_run'
      shell: bash
      run: python3 -BE "$GITHUB_ACTION_PATH/.github/action/install.py" prebuilt
      env:
        BINARY: ${{ inputs.binary }}
        # In a composite action, these two have the right values only under `env`.
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        GITHUB_TOKEN: ${{ github.token }}

    - name: Look for a cached runner
      id: cached
      if: steps.prebuilt.outputs.cache-key != ''
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.prebuilt.outputs.cache-key }}
        path: ${{ steps.prebuilt.outputs.folder }}

    - name: Build runner
      if: steps.prebuilt.outputs.cache-key != '' && steps.cached.outputs.cache-hit != 'true'
      shell: bash
      run: python3 -BE "$GITHUB_ACTION_PATH/.github/action/install.py" build

    # It is saved at once, because `actions/cache` saves nothing in a job that fails, as one with a regression does.
    - name: Cache runner
      if: steps.prebuilt.outputs.cache-key != '' && steps.cached.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.prebuilt.outputs.cache-key }}
        path: ${{ steps.prebuilt.outputs.folder }}

    # This step runs the branch's code, so it gets no token.
    - name: Review
      id: review
      if: github.event_name != 'workflow_run' && inputs.install-only != 'true'
      shell: bash
      run: python3 -BE "$GITHUB_ACTION_PATH/.github/action/review.py"
      env:
        INPUT_MEASURE: ${{ inputs.measure }}
        INPUT_PLAN: ${{ inputs.plan }}
        INPUT_THRESHOLD: ${{ inputs.threshold }}
        INPUT_MAX_TIME: ${{ inputs.max-time }}
        INPUT_FLAGS: ${{ inputs.flags }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_JOB_INDEX: ${{ strategy.job-index }}

    - name: Upload the report
      if: ${{ !cancelled() && steps.review.outputs.artifact != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.review.outputs.artifact }}
        path: ${{ steps.review.outputs.folder }}
        overwrite: true

    # The remaining steps run in the second workflow, which may write, and runs nothing from the branch.
    - name: Download the reports
      if: github.event_name == 'workflow_run'
      uses: actions/download-artifact@v4
      with:
        pattern: runner-review-*
        merge-multiple: true
        path: ${{ runner.temp }}/runner-reports
        run-id: ${{ github.event.workflow_run.id }}
        github-token: ${{ github.token }}

    - name: Comment
      if: github.event_name == 'workflow_run'
      shell: bash
      run: python3 -BE "$GITHUB_ACTION_PATH/.github/action/comment.py" "$RUNNER_TEMP/runner-reports"
      env:
        GITHUB_TOKEN: ${{ github.token }}
