# Alerts show at http://127.0.0.1:9093 and go nowhere else until the receiver names a channel.
route:
  receiver: team
  group_by: [alertname, app]
  repeat_interval: 12h

receivers:
  - name: team
    # slack_configs:
    #   - api_url: https://hooks.slack.com/services/...
    #     send_resolved: true
