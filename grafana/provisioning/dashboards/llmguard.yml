apiVersion: 1

providers:
  - name: llmguard
    type: file
    folder: llmguard
    options:
      path: /etc/grafana/dashboards
