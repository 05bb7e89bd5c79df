{{/* A Pod's workers and its resources. Whichever of the two the user leaves alone follows the other. */}}
{{- define "glyphgate.size" -}}
{{- $resources := .Values.resources | default dict }}
{{- $untouched := eq (toJson $resources) `{"limits":{"cpu":2,"memory":"4Gi"},"requests":{"cpu":1,"memory":"1Gi"}}` }}
{{- $workers := ternary 6 1 .Values.gpu.enabled }}
{{- $limit := dig "limits" "cpu" "" $resources }}
{{- if and $limit (not $untouched) }}
{{- $limit = toString $limit }}
{{- $cores := divf (trimSuffix "m" $limit) (ternary 1000 1 (hasSuffix "m" $limit)) | floor | int }}
{{- $workers = min $workers (sub $cores 1) | max 1 }}
{{- end }}
{{- $workers = .Values.workers | default $workers | int }}
workers: {{ $workers }}
{{- if and $untouched (gt $workers 1) }}
{{- $more := mul 256 (sub $workers 1) }}
{{- /* Unless the user chose them, a GPU's workers request half their cores, to fit a 4-core node. */}}
resources:
  requests: {cpu: {{ .Values.workers | default (div $workers 2) | int }}, memory: {{ add 1024 $more }}Mi}
  limits: {cpu: {{ add1 $workers }}, memory: {{ add 4096 $more }}Mi}
{{- else }}
resources: {{ toJson $resources }}
{{- end }}
{{- end }}

{{/*
The live number of replicas, if an autoscaled release has to repeat it: Kubernetes resets the number
to 1 when Helm stops setting it. Any other release leaves it out, so that a rollback does not touch it.
*/}}
{{- define "glyphgate.keptReplicas" -}}
{{- $name := include "glyphgate.name" . }}
{{- with and .Values.autoscaling.enabled (lookup "apps/v1" "Deployment" .Release.Namespace $name) }}
{{- $autoscaler := lookup "autoscaling/v2" "HorizontalPodAutoscaler" $.Release.Namespace $name }}
{{- $setByHelm := or (not $autoscaler) (dig "annotations" "glyphgate/keeps-replicas" "" .metadata) }}
{{- /* With server-side apply, the number stops being Helm's when the autoscaler first changes it. */}}
{{- range .metadata.managedFields }}
{{- if and (eq .manager "helm") (eq .operation "Apply") }}
{{- $setByHelm = hasKey (dig "f:spec" dict .fieldsV1) "f:replicas" }}
{{- end }}
{{- end }}
{{- if $setByHelm }}{{ .spec.replicas }}{{ end }}
{{- end }}
{{- end }}
