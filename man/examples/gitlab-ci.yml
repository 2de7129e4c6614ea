# A job for a shell runner that has sbxrun. The jail gets none of the runner's variables and tokens
# but those that are named.
check:
  script:
    - rm -rf reports && mkdir reports
    - sbxrun --profile ci --env CI_COMMIT_SHA --protect reports --report reports/job.json -- make check
  artifacts:
    when: always
    paths: [reports]
