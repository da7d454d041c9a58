apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "llmguard.name" . }}
  labels: {{- include "llmguard.labels" . | nindent 4 }}
data: {{- merge (dict "llmguard.yaml" (toYaml .Values.config)) .Values.files | toYaml | nindent 2 }}
