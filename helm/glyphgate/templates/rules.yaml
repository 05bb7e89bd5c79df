{{- if kindIs "slice" .Values.rules }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "glyphgate.name" . }}-rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "glyphgate.labels" . | nindent 4 }}
data:
  rules.yaml: {{ dict "rules" .Values.rules | toYaml | toJson }}
{{- end }}
