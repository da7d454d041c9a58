image:
  # Required. Build deploy/Dockerfile and push it to your own registry.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The content of llmguard.yaml. `upstream` or `upstreams` is required. It is not kept secret.
config: {}
#  upstream: https://api.openai.com/v1
#  judge:
#    model: my-judge

# More files beside llmguard.yaml, by name: rubrics, your own checks, a private CA.
files: {}

# Variables for a Secret that the chart makes, such as LLMGUARD_JUDGE_API_KEY.
secrets: {}
# Or a Secret of your own with those variables. It must hold LLMGUARD_ADMIN_TOKEN.
existingSecret: ""

# PostgreSQL, which more than one pod needs. Give the URL, or a Secret and the key that holds it.
database:
  url: ""
  existingSecret: ""
  key: uri

# The volume of the SQLite store. Uninstalling keeps it.
persistence:
  enabled: true
  # Room for retention.max_size and for the two copies that `llmguard erase` makes while it runs.
  size: 8Gi
  storageClass: ""
  existingClaim: ""

proxy:
  replicas: 1
  # A pod uses one core at most. The memory limit covers proxy.buffer_limit.
  resources:
    requests: { cpu: 500m, memory: 256Mi }
    limits: { memory: 1Gi }
  # Seconds that a pod goes on taking requests after it is told to stop, while the Service forgets it.
  stopDelay: 5

# Pods that judge, watch for drift and prune. With none, the proxy's pods do that too.
worker:
  replicas: 0
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }

# Scales the proxy's pods.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # A percentage of the CPU request.
  targetCPU: 100

# These two need the Prometheus Operator. `labels` are what your Prometheus selects them by.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap for each dashboard, which Grafana's sidecar finds by its labels.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"

# These go into every pod as they are.
env: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
