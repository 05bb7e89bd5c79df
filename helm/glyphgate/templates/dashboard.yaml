{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "glyphgate.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "glyphgate.labels" . | fromYaml) .Values.dashboard.labels | toYaml | nindent 4 }}
data:
  glyphgate.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
