# Attaches prebuilt Linux binaries to the release of each version tag.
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
        # The oldest images on offer, since a binary needs a C library at least as new as the one it was built with.
        machine: [ubuntu-22.04, ubuntu-22.04-arm]
    runs-on: ${{ matrix.machine }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup update stable && rustup default stable
      - run: cargo build --locked --profile dist
      - run: scripts/package target/dist/runner dist "$GITHUB_REF_NAME"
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
