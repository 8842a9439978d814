name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  check:
    strategy:
      matrix:
        script: [.ci/run, .ci/old-keystone, .ci/platforms, .ci/real-parts, .ci/release, .ci/slow, .ci/source-install]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Use the minimum Rust version
        run: |
          version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
          rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
          rustup default "$version"
      - run: ${{ matrix.script }}

  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: rustup update stable && rustup default stable
      - run: python release/package.py
      - name: Check that the plugin runs, and has the tag's version
        run: |
          mkdir unpacked
          tar -xzf dist/*.tar.gz -C unpacked --strip-components 1
          test "$(unpacked/bin/kubectl-keystone --version)" = "kubectl-keystone ${GITHUB_REF_NAME#v}"
          python tests/platforms/smoke.py unpacked/bin/kubectl-keystone*
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist/*.tar.gz*

  publish:
    needs: [check, archive]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - name: Write the krew manifest
        run: |
          release/package.py --manifest-only \
            --base-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Push the image for both architectures, also under the name that installers expect
        run: |
          owner=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}
          buildah login --username "$GITHUB_ACTOR" --password-stdin ghcr.io <<<"$GH_TOKEN"
          for pair in x86_64:amd64 aarch64:arm64; do
            mkdir "${pair#*:}"
            tar -xzf dist/*-"${pair%:*}"-unknown-linux-gnu.tar.gz -C "${pair#*:}" --strip-components 1
            release/image.sh webhook "${pair#*:}" "${pair#*:}/bin"
          done
          for name in keystone-webhook k8s-keystone-auth; do
            buildah manifest push --all webhook "docker://$owner/$name:${GITHUB_REF_NAME#v}"
          done
          echo "IMAGE=$owner/keystone-webhook" >>"$GITHUB_ENV"
        env:
          GH_TOKEN: ${{ github.token }}
      - name: Package the charts, with that image as their default
        run: |
          sed -i "s|^  repository: \"\"|  repository: $IMAGE|" deploy/helm/*/values.yaml
          helm package deploy/helm/* --destination dist
      - name: Draft the release
        run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes dist/* install.sh
        env:
          GH_TOKEN: ${{ github.token }}
