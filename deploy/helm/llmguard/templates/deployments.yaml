{{- $name := include "llmguard.name" . }}
{{- $postgres := include "llmguard.postgres" . }}
{{- $workers := int .Values.worker.replicas }}
{{- range $role := ternary (list "proxy" "worker") (list "proxy") (gt $workers 0) }}
{{- $proxy := eq $role "proxy" }}
{{- with $ }}
{{- $own := get .Values $role }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "llmguard.labels" . | nindent 4 }}
spec:
  {{- if not (and $proxy .Values.autoscaling.enabled) }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  strategy:
    {{- if $postgres }}
    type: RollingUpdate
    rollingUpdate: { maxUnavailable: 0, maxSurge: 25% }
    {{- else }}
    type: Recreate # the volume belongs to one pod at a time
    {{- end }}
  selector:
    matchLabels:
      {{- include "llmguard.selector" . | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
  template:
    metadata:
      labels:
        {{- include "llmguard.labels" . | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/settings: {{ pick .Values "config" "files" "secrets" "database" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      enableServiceLinks: false # they would set LLMGUARD_PORT
      automountServiceAccountToken: false
      # The delay, then streams in flight, then flushing the store.
      terminationGracePeriodSeconds: {{ dig "proxy" "drain_timeout" 25 .Values.config | ceil | int | add .Values.proxy.stopDelay 10 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: llmguard
          image: "{{ required "set image.repository to your build of deploy/Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [{{ ternary "serve" "worker" $proxy }}]
          envFrom:
            {{- with .Values.existingSecret }}
            - secretRef: { name: {{ quote . }} }
            {{- end }}
            {{- if or (not .Values.existingSecret) .Values.database.url }}
            - secretRef: { name: {{ $name }} }
            {{- end }}
          env:
            - { name: LLMGUARD_PORT, value: "8080" }
            - { name: LLMGUARD_ADMIN_PORT, value: "9464" }
            - { name: LLMGUARD_WORKER, value: {{ or (not $proxy) (eq $workers 0) | quote }} }
            {{- with .Values.database.existingSecret }}
            - name: LLMGUARD_DATABASE
              valueFrom:
                secretKeyRef: { name: {{ quote . }}, key: {{ quote $.Values.database.key }} }
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: admin, containerPort: 9464 }
            {{- if $proxy }}
            - { name: proxy, containerPort: 8080 }
          lifecycle:
            preStop:
              exec: { command: [sleep, {{ quote $own.stopDelay }}] }
            {{- end }}
          startupProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml $own.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/llmguard, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap: { name: {{ $name }} }
        - name: tmp
          emptyDir: {}
        - name: data
          {{- if and .Values.persistence.enabled (not $postgres) }}
          persistentVolumeClaim: { claimName: {{ .Values.persistence.existingClaim | default $name | quote }} }
          {{- else }}
          emptyDir: {}
          {{- end }}
{{- end }}
{{- end }}
