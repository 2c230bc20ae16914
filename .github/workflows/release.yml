# Attaches prebuilt Linux binaries and Python wheels to the release of each version tag.
name: Release

on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        machine: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup update stable && rustup default stable
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # The build tries its binary in a user namespace, which Ubuntu allows only to root by default.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: scripts/build-portable
      - run: scripts/package target/portable/dist/runner dist "$GITHUB_REF_NAME"
      - run: scripts/wheel --binary target/portable/dist/runner --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.machine }}
          path: dist/*

  release:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes -- *
        env:
          GH_TOKEN: ${{ github.token }}
