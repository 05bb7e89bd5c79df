{{- if .Values.autoscaling.enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: {{ include "glyphgate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "glyphgate.labels" . | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "glyphgate.name" . }}
  minReplicas: {{ .Values.autoscaling.minReplicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    {{- if eq .Values.autoscaling.metric "cpu" }}
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.autoscaling.targetCpuPercent }}}
    {{- else }}
    - type: Pods
      pods:
        metric: {name: glyphgate_queue_tokens}
        target: {type: AverageValue, averageValue: {{ int .Values.autoscaling.targetQueueTokens | quote }}}
    {{- end }}
  behavior:
    # A queue is empty as soon as the replicas keep up, which says nothing of how many are spare.
    scaleDown:
      stabilizationWindowSeconds: 300
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
{{- end }}
