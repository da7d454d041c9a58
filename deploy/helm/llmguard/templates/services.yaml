apiVersion: v1
kind: Service
metadata:
  name: {{ include "llmguard.name" . }}
  labels: {{- include "llmguard.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "llmguard.selector" . | nindent 4 }}
    app.kubernetes.io/component: proxy
  ports:
    - { name: proxy, port: 8080, targetPort: proxy }
---
# Every pod, workers too: each has metrics, and any can serve the console or take feedback.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "llmguard.name" . }}-admin
  labels:
    {{- include "llmguard.labels" . | nindent 4 }}
    app.kubernetes.io/component: admin
spec:
  selector: {{- include "llmguard.selector" . | nindent 4 }}
  ports:
    - { name: admin, port: 9464, targetPort: admin }
