name: platforms

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[train,render,chat,test]"
      - run: easthaven --about
      - run: easthaven compile
      - if: runner.os != 'Windows'
        run: python -m pytest -n auto -rs
      # Many other tests send signals, fork or use a terminal, as Windows cannot.
      - if: runner.os == 'Windows'
        run: >-
          python -m pytest -rs tests/test_anywhere.py tests/util/test_locks.py
          tests/envs/test_tasks.py tests/agents/test_pinned_agents.py
