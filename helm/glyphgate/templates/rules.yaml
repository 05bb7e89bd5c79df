{{- if kindIs "slice" .Values.rules }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "glyphgate.name" . }}-rules
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "glyphgate.labels" . | nindent 4 }}
data:
  rules.yaml: {{ pick .Values "version" "rules" | toYaml | toJson }}
{{- end }}
