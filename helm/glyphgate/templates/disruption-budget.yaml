{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "glyphgate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "glyphgate.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "glyphgate.servers" . | nindent 6 }}
{{- end }}
