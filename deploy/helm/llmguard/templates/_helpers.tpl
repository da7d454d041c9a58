{{/* A Service's name holds 63 characters, and ours add a suffix. */}}
{{- define "llmguard.name" -}}
{{- ternary .Release.Name (printf "%s-llmguard" .Release.Name) (contains "llmguard" .Release.Name) | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "llmguard.selector" -}}
app.kubernetes.io/name: llmguard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "llmguard.labels" -}}
{{ include "llmguard.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Empty on SQLite. */}}
{{- define "llmguard.postgres" -}}
{{- if or .Values.database.url .Values.database.existingSecret }}true{{ end -}}
{{- end -}}
