# A job for a shell runner that has sbxrun. The jail gets none of the runner's variables and tokens
# but those that are named.
check:
  script:
    - sbxrun --profile ci --env CI_COMMIT_SHA --report report.json -- make check
  artifacts:
    when: always
    paths: [report.json]
