{{/* Leaves room for the longest suffix in a 63-character name. */}}
{{- define "glyphgate.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "glyphgate.release" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The component keeps the test's Pod out of the Services. */}}
{{- define "glyphgate.servers" -}}
{{ include "glyphgate.release" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "glyphgate.labels" -}}
{{ include "glyphgate.release" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "glyphgate.image" -}}
{{- $tag := printf "%s-%s" .Chart.AppVersion (ternary "gpu" "cpu" .Values.gpu.enabled) -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default $tag) | quote -}}
{{- end }}
