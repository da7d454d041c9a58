# llmguard as a native sidecar (Kubernetes 1.29 or later): it starts before the app and stops after it.
# Every pod has its own, so they share a store on PostgreSQL. First:
#   kubectl create secret generic llmguard \
#     --from-literal=LLMGUARD_DATABASE=postgresql://... --from-literal=LLMGUARD_ADMIN_TOKEN=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-app
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: my-app
  template:
    metadata:
      labels:
        app.kubernetes.io/name: my-app
    spec:
      enableServiceLinks: false # a Service named llmguard would set LLMGUARD_PORT
      terminationGracePeriodSeconds: 60 # for the app and then for llmguard
      containers:
        - name: app
          image: registry.example.com/my-app:1.0.0
          env:
            - name: OPENAI_BASE_URL
              value: http://127.0.0.1:8080/v1
      initContainers:
        - name: llmguard
          image: registry.example.com/llmguard:0.2.0
          restartPolicy: Always
          args: [serve]
          env:
            - name: LLMGUARD_UPSTREAM
              value: https://api.openai.com/v1
            - name: LLMGUARD_HOST # the proxy is for this pod alone
              value: 127.0.0.1
            - name: LLMGUARD_ADMIN_HOST # probes and Prometheus come from outside it
              value: 0.0.0.0
          envFrom:
            - secretRef:
                name: llmguard
          ports:
            - name: llmguard-admin
              containerPort: 9464
          startupProbe:
            httpGet: { path: /readyz, port: 9464 }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: 9464 }
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
            seccompProfile: { type: RuntimeDefault }
          volumeMounts:
            - { name: llmguard, mountPath: /data, subPath: data }
            - { name: llmguard, mountPath: /tmp, subPath: tmp }
      volumes:
        - name: llmguard
          emptyDir: {}
