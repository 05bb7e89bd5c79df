# Values that turn on every part of the chart.
image: {repository: team/glyphgate, pullSecrets: [registry]}
gpu: {enabled: true, runtimeClassName: nvidia}
autoscaling: {enabled: true, metric: queue}
models:
  paths: [reviews]
  initContainers:
    - {name: fetch, image: team/bundles:1, command: [cp, -r, /bundles/reviews, /models/]}
rules:
  - {id: refund, label: negative, any: [退款, "𠮷 {{ x }}: #"], always: true, priority: 1000000}
tls: {secretName: server-tls, clientCaSecretName: callers-ca}
apiKeys: {secretName: callers-keys}
settings: {queue-tokens: 1000000, early-exit: false, memory-high: 0.75, memory-limit: 2GiB}
env:
  - {name: GLYPHGATE_THREADS, value: "1"}
service: {type: LoadBalancer, annotations: {team: search}}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true, labels: {release: monitoring}}
dashboard: {enabled: true}
networkPolicy: {enabled: true}
serviceAccountName: default
podLabels: {team: search}
podAnnotations: {team: search}
nodeSelector: {pool: gpu}
tolerations:
  - {key: spot, operator: Exists}
