{{- with .Values.persistence }}
{{- if and .enabled (not .existingClaim) (not (include "llmguard.postgres" $)) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "llmguard.name" $ }}
  labels: {{- include "llmguard.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote .size }} }
{{- end }}
{{- end }}
