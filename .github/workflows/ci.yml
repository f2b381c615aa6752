name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        job: [bookworm, trixie, lint, newest, fuzz, arm64, cluster]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@11bd71901bbe5b1630ceea73d27597364c9af683 # v4.2.2
        with:
          fetch-depth: 0 # The tests of an upgrade build the previous release.
          persist-credentials: false
      - run: .ci/github "$JOB"
        env:
          JOB: ${{ matrix.job }}
