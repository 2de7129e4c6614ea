# A job for a self-hosted Linux runner that has sbxrun. Each step's script runs in a jail.
name: check
on: [push, pull_request]
jobs:
  check:
    runs-on: self-hosted
    defaults:
      run:
        # The runner keeps each script in a file of its own, outside the workspace.
        shell: sbxrun --profile ci --ro {0} -- bash -eo pipefail {0}
    steps:
      - uses: actions/checkout@v4
      - run: make check
