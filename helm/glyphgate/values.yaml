image:
  # Where you pushed the image that you built from the Dockerfile.
  repository: glyphgate
  # By default the chart's appVersion with -cpu or -gpu, such as 0.4.0-cpu.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Not used while autoscaling is on.
replicaCount: 2

# How long a new Pod is ready before a rollout stops the next old one. It outlasts the cluster's
# DNS cache, usually 30 seconds, so that clients of the headless Service can find the new Pod.
minReadySeconds: 35

# Processes that take calls, around the one that runs the model. null means 1 on a CPU. One cannot
# keep a GPU busy, so there it means 6, or one fewer than a CPU limit of your own if that is less.
workers: null

# The server runs a thread for each core of the CPU limit (of the node, without one), and sizes
# its batches against the memory limit. While you leave these four figures alone, each worker
# after the first adds a core and 256Mi to the requests and to the limits. The default 6 on a GPU
# request only 3 cores, so that the Pod fits a small node, and use up to 7 where they are free.
resources:
  requests: {cpu: 1, memory: 1Gi}
  limits: {cpu: 2, memory: 4Gi}

gpu:
  # Gives each replica one GPU. A Pod that cannot use it fails; it never serves on the CPU.
  enabled: false
  # Or a MIG slice, such as nvidia.com/mig-1g.10gb.
  resource: nvidia.com/gpu
  # Often "nvidia", where that is not the nodes' default runtime.
  runtimeClassName: ""
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # cpu, or queue. queue suits GPUs; it needs serviceMonitor.enabled and prometheus-adapter with
  # the rule in deploy/prometheus-adapter.yaml.
  metric: cpu
  # Of the CPU request.
  targetCpuPercent: 80
  # Tokens waiting in a replica, averaged over two minutes.
  targetQueueTokens: 2000

# With none of these set, the image's example model is served.
models:
  # The bundles' folders, relative to the volume ("." for its root). The first is the default.
  paths: []
  # Any volume source, such as {persistentVolumeClaim: {claimName: models}}.
  volume: {}
  # Containers that put bundles in /models before the server starts. The chart mounts the volume
  # (an emptyDir by default) and /tmp in them, and gives them the server's securityContext.
  initContainers: []
  # Other versions to try beside a model, by that model's name. Their paths are in the volume too.
  # A canary answers its share of the texts: {tickets: {path: tickets-v2, share: 0.05}}.
  canaries: {}
  # A shadow reads some texts and answers none: {tickets: {path: tickets-v2}}.
  shadows: {}

# The share of accepted answers that are marked for a person to check.
auditShare: 0

ledger:
  # A Secret whose key `url` is the URL of a PostgreSQL database. Audits on several replicas need
  # it.
  secretName: ""
  # Any volume source, for one replica's SQLite ledger. Without it, the ledger is in the folder
  # .state of the journal's volume, or else lost with its Pod, which reopens a tightened gate.
  volume: {}

journal:
  # Keeps doubtful and audited answers, with your callers' texts, in /journal.
  enabled: false
  # Required: any volume source. Replicas can share a ReadWriteMany claim, such as
  # {persistentVolumeClaim: {claimName: journal}}. An {emptyDir: {}} is lost with its Pod.
  volume: {}
  # The most that it holds. The oldest files go first.
  size: 1GiB

# A list that replaces the bundle's rules, as in a rules file: `helm upgrade -f rules.yaml` works.
# Running Pods reload a change. null keeps the bundle's rules, and [] means no rules.
rules: null
# The format of `rules`, as in a rules file.
version: 1
# The files that rules name under any_file, by name: --set-file 'wordLists.ads\.txt=ads.txt'.
wordLists: {}

tls:
  # A Secret with tls.crt and tls.key, as cert-manager writes it.
  secretName: ""
  # A Secret with ca.crt. Callers must then show a certificate that it signed.
  clientCaSecretName: ""

apiKeys:
  # A Secret whose entry `keys` has one key a line. "KEY classify" is a key that cannot send feedback.
  # Without this or tls.clientCaSecretName, the server takes no feedback at all.
  secretName: ""

# More flags of `glyphgate serve`, such as {max-batch-size: 64, early-exit: false}.
settings: {}
# More environment variables, as in a Pod: OTEL_EXPORTER_OTLP_ENDPOINT, for one.
env: []

drain:
  # How long a stopping Pod still takes calls, while the cluster stops routing to it.
  delaySeconds: 5
  # How long the calls in flight then have to finish.
  timeoutSeconds: 30
# How long a Pod may take to load its models and pass their self-tests.
startupSeconds: 300

# "::" in an IPv6 cluster.
host: 0.0.0.0
ports:
  grpc: 50051
  # JSON over HTTP, such as 8080. null leaves it off.
  http: null
  metrics: 9090

service:
  type: ClusterIP
  annotations: {}

# It counts only ready Pods. From Kubernetes 1.27, a drain may always evict one that is not ready.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects on.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 15s
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  without: []

# A ConfigMap with the dashboard, labelled for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

networkPolicy:
  enabled: false
  # Who may call: by default, the Pods of this namespace. [] admits nobody.
  clients:
    - podSelector: {}
  # Who may read the metrics: by default, the Pods of any namespace.
  scrapers:
    - namespaceSelector: {}

# On OpenShift, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

serviceAccountName: ""
priorityClassName: ""
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
# Replicas prefer different nodes and zones. Your own preferred podAntiAffinity replaces the zones'.
affinity: {}
