name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
          cache-dependency-path: constraints.txt
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "25"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/stopout
          key: kafka-${{ hashFiles('deploy/kafka/pom.xml') }}
      - run: .ci/run

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: docker compose --file deploy/compose.yaml build
      - name: Start the workers from the image, and have them examined
        run: |
          docker compose --file deploy/compose.yaml up --detach replay
          docker compose --file deploy/compose.yaml exec -T worker stopout doctor
