# Only `critical` should page. docs/alerts.md has a runbook entry for each alert.
#
# Installs that share a Prometheus are told apart by `namespace`.
# Counters are summed over replicas after `rate` or `increase`. Gauges that describe the store are the same on
# every replica, so they take `max`, over five minutes so that a restart does not resolve the alert.
# A share alerts only with ten failures behind it and, if it pages, only while the failures go on.
groups:
  - name: llmguard-quality
    rules:
      - alert: LlmguardDrift
        expr: max by (namespace, source, signal, app, model, prompt) (max_over_time(llmguard_drift_alarm[5m])) == 1
        labels:
          severity: warning
        annotations:
          summary: >-
            Quality fell on {{ $labels.signal }} in {{ $labels.app }}
            {{- with $labels.model }}, with model {{ . }}{{ end }}
            {{- with $labels.prompt }}, with prompt {{ . }}{{ end }}
          description: >-
            The console shows by how much, since when, and the worst examples. Roll the change back, or run
            `llmguard drift accept`.
          runbook: docs/alerts.md#llmguarddrift

      - alert: LlmguardCheckFailing
        expr: |
          (
            sum by (namespace, app, model, check) (rate(llmguard_checks_total{result="fail"}[15m]))
            / sum by (namespace, app, model, check) (rate(llmguard_checks_total[15m]))
          ) > 0.5
          and (
            sum by (namespace, app, model, check) (rate(llmguard_checks_total{result="fail"}[5m]))
            / sum by (namespace, app, model, check) (rate(llmguard_checks_total[5m]))
          ) > 0.5
          and sum by (namespace, app, model, check) (increase(llmguard_checks_total{result="fail"}[15m])) >= 10
          unless on (namespace, app, check) label_replace(
            max_over_time(llmguard_drift_baseline{source="check"}[5m]) < 0.7, "check", "$1", "signal", "(.*)"
          )
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.check }} fails on {{ $value | humanizePercentage }} of {{ $labels.app }}'s answers from
            {{ $labels.model }}
          description: Read a few in the console, then roll back the last change of model or prompt.
          runbook: docs/alerts.md#llmguardcheckfailing

      - alert: LlmguardCheckUsuallyFails
        expr: |
          (
            sum by (namespace, app, check) (rate(llmguard_checks_total{result="fail"}[1h]))
            / sum by (namespace, app, check) (rate(llmguard_checks_total[1h]))
          ) > 0.5
          and sum by (namespace, app, check) (increase(llmguard_checks_total{result="fail"}[1h])) >= 10
          and on (namespace, app, check) label_replace(
            max_over_time(llmguard_drift_baseline{source="check"}[5m]) < 0.7, "check", "$1", "signal", "(.*)"
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.check }} fails on {{ $value | humanizePercentage }} of {{ $labels.app }}'s answers, and
            has no good baseline
          description: Either the app has been broken from the start, or the check does not suit it.
          runbook: docs/alerts.md#llmguardcheckusuallyfails

      - alert: LlmguardToolFailing
        expr: |
          (
            sum by (namespace, app, tool) (rate(llmguard_tool_results_total{result="error", tool!="other"}[15m]))
            / sum by (namespace, app, tool) (rate(llmguard_tool_results_total[15m]))
          ) > 0.5
          and sum by (namespace, app, tool) (increase(llmguard_tool_results_total{result="error"}[15m])) >= 10
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the results of {{ $labels.app }}'s tool {{ $labels.tool }} are errors
          description: Check the service behind the tool. The console's conversations show the errors.
          runbook: docs/alerts.md#llmguardtoolfailing

      - alert: LlmguardBlockingAnswers
        expr: |
          (
            sum by (namespace, app) (rate(llmguard_enforced_total{action="blocked"}[15m]))
            / sum by (namespace, app) (rate(llmguard_requests_total[15m]))
          ) > 0.25
          and (
            sum by (namespace, app) (rate(llmguard_enforced_total{action="blocked"}[5m]))
            / sum by (namespace, app) (rate(llmguard_requests_total[5m]))
          ) > 0.25
          and sum by (namespace, app) (increase(llmguard_enforced_total{action="blocked"}[15m])) >= 10
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Rules block {{ $value | humanizePercentage }} of {{ $labels.app }}'s answers
          description: If the answers are good, set the rule's action to `observe` and reload the config.
          runbook: docs/alerts.md#llmguardblockinganswers

      - alert: LlmguardCheckBroken
        expr: sum by (namespace, check) (increase(llmguard_checks_unscored_total{status="failed"}[1h])) >= 10
        labels:
          severity: warning
        annotations:
          summary: The check {{ $labels.check }} failed to run {{ $value | printf "%.0f" }} times in an hour
          description: Those answers have no score. Under an enforcing rule they are blocked.
          runbook: docs/alerts.md#llmguardcheckbroken

  # By app and not by model, since an error names no model snapshot.
  - name: llmguard-upstream
    rules:
      # `other` gathers callers that have never had a success, such as someone's script with a wrong key.
      - alert: LlmguardUpstreamFailing
        expr: |
          (
            sum by (namespace, app) (rate(llmguard_requests_total{outcome=~"upstream_error|broken"}[15m]))
            / sum by (namespace, app) (rate(llmguard_requests_total[15m]))
          ) > 0.25
          and (
            sum by (namespace, app) (rate(llmguard_requests_total{outcome=~"upstream_error|broken"}[5m]))
            / sum by (namespace, app) (rate(llmguard_requests_total[5m]))
          ) > 0.25
          and sum by (namespace, app) (
            increase(llmguard_requests_total{outcome=~"upstream_error|broken"}[15m])
          ) >= 10
          unless (
            sum by (namespace, app) (rate(llmguard_requests_total{app="other"}[15m]))
            / on (namespace) group_left sum by (namespace) (rate(llmguard_requests_total[15m]))
          ) < 0.25
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The LLM API fails {{ $value | humanizePercentage }} of {{ $labels.app }}'s requests
          description: The traffic dashboard has the statuses and causes.
          runbook: docs/alerts.md#llmguardupstreamfailing

      - alert: LlmguardUpstreamErrors
        expr: |
          (
            sum by (namespace, app) (rate(llmguard_requests_total{outcome=~"upstream_error|broken"}[1h]))
            / sum by (namespace, app) (rate(llmguard_requests_total[1h]))
          ) > 0.05
          and sum by (namespace, app) (
            increase(llmguard_requests_total{outcome=~"upstream_error|broken"}[1h])
          ) >= 10
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The LLM API keeps failing {{ $value | humanizePercentage }} of {{ $labels.app }}'s requests
          description: The traffic dashboard has the statuses and causes.
          runbook: docs/alerts.md#llmguardupstreamerrors

  # With no judge, its counters and gauges stay at zero and its state is `off`.
  - name: llmguard-judge
    rules:
      - alert: LlmguardJudgeRejected
        expr: |
          max by (namespace, state) (
            max_over_time(llmguard_judge_state{state=~"bad_key|no_credit|not_found"}[5m])
          ) == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The judge's API rejects its calls ({{ $labels.state }})
          description: This will not pass by itself. `llmguard doctor` says what to fix.
          runbook: docs/alerts.md#llmguardjudgerejected

      - alert: LlmguardJudgeFailing
        expr: |
          (
            sum by (namespace) (rate(llmguard_judge_replies_total{outcome!="ok"}[30m]))
            / sum by (namespace) (rate(llmguard_judge_replies_total[30m]))
          ) > 0.5
          and sum by (namespace) (increase(llmguard_judge_replies_total{outcome!="ok"}[30m])) >= 10
          unless on (namespace) max_over_time(llmguard_judge_state{state=~"bad_key|no_credit|not_found"}[30m]) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The judge gives no usable verdict on {{ $value | humanizePercentage }} of its requests
          description: The health dashboard has the outcomes. `llmguard doctor` tries one call.
          runbook: docs/alerts.md#llmguardjudgefailing

      - alert: LlmguardJudgeSilent
        expr: |
          max by (namespace) (max_over_time(llmguard_judge_queue_age_seconds[5m])) > 15 * 60
          unless sum by (namespace) (rate(llmguard_judge_replies_total{outcome=~"ok|bad_reply"}[15m])) > 0
          unless on (namespace) max_over_time(
            llmguard_judge_state{state=~"bad_key|no_credit|not_found|budget_spent"}[5m]
          ) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The judge is not answering, and an exchange has waited {{ $value | humanizeDuration }}
          description: "`llmguard status` says why. Checks go on meanwhile."
          runbook: docs/alerts.md#llmguardjudgesilent

      # A busy app spends all of its budget by design, but not until the day's last minutes.
      - alert: LlmguardJudgeBudgetExhausted
        expr: max by (namespace) (max_over_time(llmguard_judge_state{state="budget_spent"}[5m])) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The judge's daily budget ran out early
          description: Nothing is judged until 00:00 UTC, unless you raise the budget.
          runbook: docs/alerts.md#llmguardjudgebudgetexhausted

      - alert: LlmguardJudgeChanged
        expr: |
          max by (namespace) (max_over_time(llmguard_calibration_judge_changed[5m])) == 1
          and max by (namespace) (max_over_time(llmguard_judge_configured[5m])) == 1
        labels:
          severity: warning
        annotations:
          summary: The judge scores the same answers differently than it did
          description: A move in its scores may not be your app's doing. See `llmguard calibrate`.
          runbook: docs/alerts.md#llmguardjudgechanged

      - alert: LlmguardJudgeUnreliable
        expr: max by (namespace, criterion, judge) (max_over_time(llmguard_judge_unreliable[5m])) == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.judge }} misses most planted faults in {{ $labels.criterion }}"
          description: Its scores there would stay high if your answers got worse. See `llmguard judge test`.
          runbook: docs/alerts.md#llmguardjudgeunreliable

      - alert: LlmguardReviewBacklog
        expr: |
          max by (namespace) (max_over_time(llmguard_review_queue_size[5m])) >= 100
          and max by (namespace) (max_over_time(llmguard_review_queue_oldest_seconds[5m])) > 7 * 24 * 3600
        for: 1h
        labels:
          severity: info
        annotations:
          summary: "{{ $value }} items wait for review, some for over a week"
          description: Review them in the console or with `llmguard review`, before they expire.
          runbook: docs/alerts.md#llmguardreviewbacklog

  - name: llmguard-health
    rules:
      - alert: LlmguardDown
        expr: |
          max by (namespace) (up{job="llmguard", component!="worker"}) == 0
          or absent(up{job="llmguard", component!="worker"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No llmguard proxy answers Prometheus
          description: Apps that call the LLM API through it may be failing. Restart it, or bypass it.
          runbook: docs/alerts.md#llmguarddown

      - alert: LlmguardReplicaDown
        expr: |
          up{job="llmguard"} == 0
          and on (namespace) up{job="llmguard", component!="worker"} == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: llmguard at {{ $labels.instance }} is down
          description: Another replica serves the traffic. If this is the only worker, judging and drift wait.
          runbook: docs/alerts.md#llmguardreplicadown

      - alert: LlmguardFaults
        expr: sum by (namespace, task) (rate(llmguard_faults_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: llmguard's {{ $labels.task }} task keeps failing
          description: Requests are still served. The store is the usual cause; run `llmguard doctor`.
          runbook: docs/alerts.md#llmguardfaults

      # The reasons left out are limits at work, and normal on a busy app.
      - alert: LlmguardDropping
        expr: |
          sum by (namespace, reason) (
            increase(llmguard_dropped_total{reason!~"review_cap|review_expired|judge_budget"}[1h])
          ) >= 10
        labels:
          severity: warning
        annotations:
          summary: llmguard dropped {{ $value | printf "%.0f" }} items in an hour ({{ $labels.reason }})
          description: Requests are still served, but what llmguard keeps of them has gaps.
          runbook: docs/alerts.md#llmguarddropping

      - alert: LlmguardNotInspecting
        expr: |
          (
            sum by (namespace, app) (rate(llmguard_requests_total{outcome="uninspected"}[1h]))
            / sum by (namespace, app) (rate(llmguard_requests_total[1h]))
          ) > 0.25
          and sum by (namespace, app) (increase(llmguard_requests_total{outcome="uninspected"}[1h])) >= 10
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: llmguard cannot read {{ $value | humanizePercentage }} of {{ $labels.app }}'s requests
          description: Their answers are not checked. The health dashboard has the reasons.
          runbook: docs/alerts.md#llmguardnotinspecting
