{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "glyphgate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "glyphgate.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "glyphgate.release" . | nindent 6 }}
      app.kubernetes.io/component: headless
  # The job is then the release's name, which the alerts select.
  jobLabel: app.kubernetes.io/instance
  endpoints:
    - port: metrics
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
