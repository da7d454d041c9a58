{{- $name := include "llmguard.name" . }}
{{- $variables := deepCopy .Values.secrets }}
{{- if not (or .Values.existingSecret $variables.LLMGUARD_ADMIN_TOKEN) }}
{{- /* Every pod must have the same token, and an upgrade must keep it. */}}
{{- $kept := dig "data" "LLMGUARD_ADMIN_TOKEN" "" (lookup "v1" "Secret" .Release.Namespace $name) }}
{{- $_ := set $variables "LLMGUARD_ADMIN_TOKEN" ($kept | b64dec | default (randAlphaNum 40)) }}
{{- end }}
{{- with .Values.database.url }}
{{- $_ := set $variables "LLMGUARD_DATABASE" . }}
{{- end }}
{{- if $variables }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "llmguard.labels" . | nindent 4 }}
data:
  {{- range $variable, $value := $variables }}
  {{ $variable }}: {{ toString $value | b64enc | quote }}
  {{- end }}
{{- end }}
