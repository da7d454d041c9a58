{{- $name := include "llmguard.name" . }}
{{- $labels := include "llmguard.labels" . | fromYaml }}
{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- merge dict .Values.serviceMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  jobLabel: app.kubernetes.io/name # job="llmguard", whatever the release is called
  selector:
    matchLabels:
      {{- include "llmguard.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - port: admin
      interval: {{ .Values.serviceMonitor.interval }}
      relabelings: # the alert rules tell proxies from workers
        - sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]
          targetLabel: component
{{- end }}
{{- /* rules.yml and dashboards/ are links to the repository's only copies. */}}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{- merge dict .Values.prometheusRule.labels $labels | toYaml | nindent 4 }}
spec: {{- .Files.Get "rules.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard-{{ base $path | trimSuffix ".json" | replace "_" "-" | lower }}
  labels: {{- merge dict $.Values.dashboards.labels $labels | toYaml | nindent 4 }}
data: {{- dict (printf "llmguard-%s" (base $path)) ($.Files.Get $path) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
