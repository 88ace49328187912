name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: rust:1.100-bookworm
      # The chart's test gives each process a mount namespace.
      options: --cap-add SYS_ADMIN --security-opt apparmor=unconfined
    steps:
      - uses: actions/checkout@v4
        with:
          path: quittance
          fetch-depth: 0
      - name: Put the specifications and vectors beside the checkout
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.SHARED_REPOSITORY }}
          path: shared
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: rustup component add clippy rustfmt
      - run: quittance/.ci/run

  # This one needs the internet, which .ci/run does without.
  advisories:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories
