name: CI

on:
  pull_request:
  push:
    branches: ["**"]

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Use the minimum Rust version
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - run: .ci/run

  desktop:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-latest, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: rustup update stable && rustup default stable
      - run: cargo test --locked --lib --package=keystone-shared --package=kubectl-keystone
      - run: cargo build --locked --package=kubectl-keystone
      - name: Log in and out, and on macOS again after an upgrade
        run: python tests/platforms/smoke.py target/debug/kubectl-keystone${{ runner.os == 'Windows' && '.exe' || '' }}
