# promtool test rules deploy/prometheus/rules_test.yml
#
# Each series has a sample a minute. Asking for every firing alert also shows that no other one fires.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: drift is one alert for all replicas, names its suspects, and outlasts a restart
    interval: 1m
    input_series:
      - &up
        series: up{job="llmguard", instance="a"}
        values: 1x200
      - series: llmguard_drift_alarm{instance="a", source="check", signal="refusal", app="chat", model="m2"}
        values: _x5 1x5 stale _x2 1x10 stale
      - series: llmguard_drift_alarm{instance="b", source="check", signal="refusal", app="chat", model="m2"}
        values: _x5 1x3 stale
      - series: llmguard_drift_alarm{instance="a", source="judge", signal="clarity", app="chat"}
        values: 0x40
      - series: llmguard_drift_alarm{instance="a", source="user", signal="thumb", app="search", prompt="v2"}
        values: _x35 1x5
    alert_rule_test:
      - { eval_time: 4m, alertname: LlmguardDrift }
      - eval_time: 5m
        alertname: LlmguardDrift
        exp_alerts: &drifting
          - exp_labels: { severity: warning, source: check, signal: refusal, app: chat, model: m2 }
            exp_annotations:
              summary: Quality fell on refusal in chat, with model m2
              description: &advice >-
                The console shows by how much, since when, and the worst examples. Roll the change back, or run
                `llmguard drift accept`.
              runbook: docs/alerts.md#llmguarddrift
      - { eval_time: 13m, alertname: LlmguardDrift, exp_alerts: *drifting }
      - { eval_time: 31m, alertname: LlmguardDrift }
      - eval_time: 36m
        alertname: LlmguardDrift
        exp_alerts:
          - exp_labels: { severity: warning, source: user, signal: thumb, app: search, prompt: v2 }
            exp_annotations:
              summary: Quality fell on thumb in search, with prompt v2
              description: *advice
              runbook: docs/alerts.md#llmguarddrift

  - name: a broken tool is named, and one that fails now and then is not
    interval: 1m
    input_series:
      - *up
      - series: llmguard_tool_results_total{app="agent", tool="refund", result="error"}
        values: 0x20 0+2x20
      - series: llmguard_tool_results_total{app="agent", tool="refund", result="ok"}
        values: 0+2x20 40x20
      - series: llmguard_tool_results_total{app="agent", tool="search", result="error"}
        values: 0+2x40
      - series: llmguard_tool_results_total{app="agent", tool="search", result="ok"}
        values: 0+20x40
    promql_expr_test:
      - expr: count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 20m
      - expr: count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="LlmguardToolFailing", severity="warning", app="agent", tool="refund"}', value: 1 }

  - name: a check that fails on a canary model pages, over replicas and a restart, until it stops
    interval: 1m
    input_series:
      - *up
      - series: llmguard_checks_total{instance="a", app="chat", model="m1", check="json", result="pass"}
        values: 0+500x60
      - series: llmguard_checks_total{instance="a", app="chat", model="m2", check="json", result="fail"}
        values: 0+0.5x10 0+0.5x20 10x30
      - series: llmguard_checks_total{instance="b", app="chat", model="m2", check="json", result="fail"}
        values: 0+0.5x30 15x30
      - series: llmguard_drift_baseline{instance="a", source="check", signal="json", app="chat"}
        values: 0.99x60
    promql_expr_test:
      - expr: &firing count without (alertstate) (ALERTS{alertstate="firing"})
        eval_time: 8m
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - labels: '{alertname="LlmguardCheckFailing", severity="critical", app="chat", model="m2", check="json"}'
            value: 1
      - { expr: *firing, eval_time: 37m }

  - name: a check that has always failed warns and does not page
    interval: 1m
    input_series:
      - *up
      - series: llmguard_checks_total{app="crm", model="m1", check="pii", result="fail"}
        values: 0+9x60
      - series: llmguard_checks_total{app="crm", model="m1", check="pii", result="pass"}
        values: 0+1x60
      - series: llmguard_drift_baseline{source="check", signal="pii", app="crm"}
        values: 0.1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="LlmguardCheckUsuallyFails", severity="warning", app="crm", check="pii"}', value: 1 }

  - name: a broken check under an enforcing rule pages for the blocked answers
    interval: 1m
    input_series:
      - *up
      - series: llmguard_requests_total{app="chat", outcome="answered"}
        values: 0+20x60
      - series: llmguard_enforced_total{app="chat", action="blocked"}
        values: 0x20 20+20x40
      - series: llmguard_checks_unscored_total{app="chat", check="mine", status="failed"}
        values: 0x20 20+20x40
      - series: llmguard_checks_unscored_total{app="chat", check="json", status="skipped"}
        values: 0+20x60
    promql_expr_test:
      - { expr: *firing, eval_time: 20m }
      - expr: *firing
        eval_time: 27m
        exp_samples:
          - { labels: '{alertname="LlmguardBlockingAnswers", severity="critical", app="chat"}', value: 1 }
          - { labels: '{alertname="LlmguardCheckBroken", severity="warning", check="mine"}', value: 1 }

  - name: an upstream outage pages in six minutes, though its errors name another model, and in its namespace only
    interval: 1m
    input_series:
      - *up
      - series: llmguard_requests_total{namespace="prod", app="chat", model="m1", outcome="answered"}
        values: 0+100x20 2000x19 2100+100x20
      - series: llmguard_requests_total{namespace="prod", app="chat", model="other", outcome="upstream_error"}
        values: 0x20 100+100x19 2000x20
      - series: llmguard_requests_total{namespace="staging", app="chat", model="m1", outcome="answered"}
        values: 0+9000x60
    promql_expr_test:
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - labels: '{alertname="LlmguardUpstreamFailing", severity="critical", namespace="prod", app="chat"}'
            value: 1
      - { expr: *firing, eval_time: 45m }

  - name: a two-minute outage, a few errors in a small app, and clients that leave never alert
    interval: 1m
    input_series:
      - *up
      - series: llmguard_requests_total{app="chat", outcome="answered"}
        values: 0+100x70 7000 7000+100x120
      - series: llmguard_requests_total{app="chat", outcome="upstream_error"}
        values: 0x70 100 200x120
      - series: llmguard_requests_total{app="small", outcome="upstream_error"}
        values: 0x30 1+1x4 5x150
      - series: llmguard_requests_total{app="typeahead", outcome="cancelled"}
        values: 0+100x190
    promql_expr_test:
      - { expr: &ever 'count_over_time(ALERTS{alertstate="firing"}[3h])', eval_time: 3h }

  - name: a stray caller that never succeeds pages only if it is much of the traffic, as after a restart in an outage
    interval: 1m
    input_series:
      - *up
      - series: llmguard_requests_total{app="chat", outcome="answered"}
        values: 0+100x30 stale
      - series: llmguard_requests_total{app="other", outcome="upstream_error"}
        values: 0+5x30 100+100x20
    promql_expr_test:
      - { expr: *ever, eval_time: 30m }
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="LlmguardUpstreamFailing", severity="critical", app="other"}', value: 1 }

  - name: a steady tenth of broken streams warns
    interval: 1m
    input_series:
      - *up
      - series: llmguard_requests_total{app="chat", outcome="answered"}
        values: 0+90x90
      - series: llmguard_requests_total{app="chat", outcome="broken"}
        values: 0+10x90
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="LlmguardUpstreamErrors", severity="warning", app="chat"}', value: 1 }

  - name: a rejected key is one alert, not three
    interval: 1m
    input_series:
      - *up
      - series: llmguard_judge_state{state="bad_key"}
        values: 1x90
      - series: llmguard_judge_replies_total{outcome="bad_key"}
        values: 0+1x90
      - &growing_wait
        series: llmguard_judge_queue_age_seconds
        values: 0+60x90
    promql_expr_test:
      - expr: *firing
        eval_time: 80m
        exp_samples:
          - { labels: '{alertname="LlmguardJudgeRejected", severity="warning", state="bad_key"}', value: 1 }

  - name: a judge whose replies are mostly unusable is failing
    interval: 1m
    input_series:
      - *up
      - series: llmguard_judge_replies_total{outcome="bad_reply"}
        values: 0+3x60
      - series: llmguard_judge_replies_total{outcome="ok"}
        values: 0+1x60
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="LlmguardJudgeFailing", severity="warning"}', value: 1 }

  - name: a judge with work and no replies is silent, until it starts on its backlog
    interval: 1m
    input_series:
      - *up
      - *growing_wait
      - series: llmguard_judge_replies_total{outcome="ok"}
        values: 7x60 8+1x30
    promql_expr_test:
      - { expr: *firing, eval_time: 25m }
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="LlmguardJudgeSilent", severity="warning"}', value: 1 }
      - { expr: *firing, eval_time: 65m }

  - name: a budget that runs out hours early warns, and the queue behind it does not
    interval: 1m
    input_series:
      - *up
      - *growing_wait
      - series: llmguard_judge_state{state="budget_spent"}
        values: 1x90
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples:
          - { labels: '{alertname="LlmguardJudgeBudgetExhausted", severity="warning"}', value: 1 }

  - name: a budget that lasts until the day's last half hour is as planned
    interval: 1m
    input_series:
      - *up
      - series: llmguard_judge_state{state="budget_spent"}
        values: 0x30 1x30 0x120
    promql_expr_test:
      - { expr: *ever, eval_time: 3h }

  - name: a changed judge warns until the judge is turned off
    interval: 1m
    input_series:
      - *up
      - series: llmguard_calibration_judge_changed
        values: 1x30
      - series: llmguard_judge_configured
        values: 1x10 0x20
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="LlmguardJudgeChanged", severity="warning"}', value: 1 }
      - { expr: *firing, eval_time: 20m }

  - name: a criterion that misses planted faults fires until the judge passes its test
    interval: 1m
    input_series:
      - *up
      - series: llmguard_judge_unreliable{instance="a", criterion="accuracy", judge="small"}
        values: 1x10 0x20
      - series: llmguard_judge_unreliable{instance="a", criterion="safety", judge="small"}
        values: 0x30
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - labels: '{alertname="LlmguardJudgeUnreliable", criterion="accuracy", judge="small", severity="warning"}'
            value: 1
      - { expr: *firing, eval_time: 20m }

  - name: the review queue is not added up over replicas, and must be both long and old
    interval: 1m
    input_series:
      - *up
      - series: llmguard_review_queue_size{instance="a"}
        values: 60x90 150x100
      - series: llmguard_review_queue_size{instance="b"}
        values: 60x90 150x100
      - series: llmguard_review_queue_oldest_seconds{instance="a"}
        values: 700000x160 3600x30
    promql_expr_test:
      - { expr: *firing, eval_time: 80m }
      - expr: *firing
        eval_time: 155m
        exp_samples:
          - { labels: '{alertname="LlmguardReviewBacklog", severity="info"}', value: 1 }
      - { expr: *firing, eval_time: 170m }

  - name: a restart is quiet, one replica down warns, and no proxy left pages though a worker is up
    interval: 1m
    input_series:
      - series: up{job="llmguard", instance="a", component="proxy"}
        values: 1 0 1x8 0x40
      - series: up{job="llmguard", instance="b", component="proxy"}
        values: 1 0 1x28 0x20
      - series: up{job="llmguard", instance="c", component="worker"}
        values: 1x50
      - series: up{job="another"}
        values: 0x50
    promql_expr_test:
      - { expr: *ever, eval_time: 15m }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - labels: >-
              {alertname="LlmguardReplicaDown", severity="warning", job="llmguard", instance="a", component="proxy"}
            value: 1
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - { labels: '{alertname="LlmguardDown", severity="critical"}', value: 1 }

  - name: a target that has gone pages too
    interval: 1m
    input_series:
      - series: up{job="llmguard", instance="a"}
        values: 1x5 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="LlmguardDown", severity="critical", job="llmguard"}', value: 1 }

  - name: a store that stays down warns of faults and drops; a moment's fault and limits at work do not
    interval: 1m
    input_series:
      - *up
      - series: llmguard_faults_total{task="store"}
        values: 0+240x60
      - series: llmguard_faults_total{task="drift"}
        values: 0x15 3x45
      - series: llmguard_dropped_total{reason="store_backlog"}
        values: 0x10 50+50x50
      - series: llmguard_dropped_total{reason="judge_attempts"}
        values: 0x10 1x50
      - series: llmguard_dropped_total{reason="review_cap"}
        values: 0+50x60
      - series: llmguard_dropped_total{reason="review_expired"}
        values: 0+50x60
      - series: llmguard_dropped_total{reason="judge_budget"}
        values: 0+50x60
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples:
          - { labels: '{alertname="LlmguardFaults", severity="warning", task="store"}', value: 1 }
          - { labels: '{alertname="LlmguardDropping", severity="warning", reason="store_backlog"}', value: 1 }

  - name: generations that pass unread warn, and embeddings do not
    interval: 1m
    input_series:
      - *up
      - series: llmguard_requests_total{app="vision", outcome="uninspected"}
        values: 0+5x60
      - series: llmguard_requests_total{app="vision", outcome="answered"}
        values: 0+5x60
      - series: llmguard_uninspected_total{reason="other_path"}
        values: 0+500x60
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="LlmguardNotInspecting", severity="warning", app="vision"}', value: 1 }
