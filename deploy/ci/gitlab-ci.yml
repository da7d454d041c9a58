# Add to .gitlab-ci.yml, and set OPENAI_API_KEY as a masked variable.
# docs/evals.md explains the files that it names.
.llmguard:
  image: python:3.12
  before_script:
    - pip install -r requirements.txt # your app and llmguard
  artifacts:
    when: always
    paths: [reports, runs]
    reports:
      junit: reports/junit.xml

# Retrieval and the checks, on each change. No judge is paid.
llmguard-checks:
  extends: .llmguard
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - >-
      llmguard eval evals/golden.jsonl --no-judge
      --retriever app:search --target app:answer --floor recall=0.8
      --baseline evals/checks-baseline.json --out reports/run.json
      --junit reports/junit.xml --html reports/report.html

# The judge, as the median of three verdicts, in a scheduled pipeline.
llmguard-judge:
  extends: .llmguard
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  # Earlier runs draw the trend, and an unfinished one is resumed when its job is run again.
  cache:
    key: llmguard
    paths: [runs]
    when: always
  retry:
    max: 1
    exit_codes: 3 # an outage, never a drop in quality
  script:
    - >-
      llmguard eval evals/golden.jsonl
      --retriever app:search --target app:answer
      --judge-model gpt-4o-mini --judge-url https://api.openai.com/v1 --judge-repeats 3 --max-cost 5
      --label "commit=$CI_COMMIT_SHA"
      --baseline evals/judge-baseline.json --out "runs/$CI_PIPELINE_ID.json"
      --junit reports/junit.xml --html reports/report.html
