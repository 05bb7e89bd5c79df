{{/* What the server's Pods and the test's Pod share. */}}
{{- define "glyphgate.pod" -}}
# A Service named glyphgate would set GLYPHGATE_PORT=tcp://...
enableServiceLinks: false
automountServiceAccountToken: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $key := list "serviceAccountName" "priorityClassName" "nodeSelector" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with concat .Values.tolerations (ternary .Values.gpu.tolerations list .Values.gpu.enabled) }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/*
Keeps the replicas on different nodes and in different zones. Each rollout counts only its own Pods,
or the old ones would hide that the new ones share a node. Zones are an anti-affinity, because the
scheduler applies no spread constraint at all to a node that lacks the label of one.
*/}}
{{- define "glyphgate.spread" -}}
{{- $servers := dict "matchLabels" (include "glyphgate.servers" . | fromYaml) }}
{{- $node := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $servers "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
{{- $zone := dict "topologyKey" "topology.kubernetes.io/zone" "labelSelector" $servers }}
{{- range $since, $rule := dict "1.27" $node "1.31" $zone }}
{{- if semverCompare (printf ">=%s.0-0" $since) $.Capabilities.KubeVersion.Version }}
{{- $_ := set $rule "matchLabelKeys" (list "pod-template-hash") }}
{{- end }}
{{- end }}
{{- $apart := dict "preferredDuringSchedulingIgnoredDuringExecution" (list (dict "weight" 50 "podAffinityTerm" $zone)) -}}
topologySpreadConstraints: {{ list $node | toJson }}
affinity: {{ merge (deepCopy (.Values.affinity | default dict)) (dict "podAntiAffinity" $apart) | toJson }}
{{- end }}

{{/*
The folders that the server uses: each one's volume source and mount path. None is mounted by
subPath, which would hide updates from the running server.
*/}}
{{- define "glyphgate.folders" -}}
{{- if .Values.models.paths }}
models:
  path: /models
  source: {{ .Values.models.volume | default (dict "emptyDir" dict) | toJson }}
{{- end }}
{{- if kindIs "slice" .Values.rules }}
rules:
  path: /etc/glyphgate/rules
  source: {configMap: {name: {{ include "glyphgate.name" . }}-rules}}
{{- end }}
{{- if (.Values.journal).enabled }}
journal:
  path: /journal
  writable: true
  source: {{ toJson .Values.journal.volume }}
{{- end }}
{{- with (.Values.ledger).volume }}
ledger:
  path: /ledger
  writable: true
  source: {{ toJson . }}
{{- end }}
{{- $secrets := dict "tls" .Values.tls.secretName "client-ca" .Values.tls.clientCaSecretName "api-keys" .Values.apiKeys.secretName }}
{{- range $name, $secret := $secrets }}
{{- if $secret }}
{{ $name }}:
  path: /etc/glyphgate/{{ $name }}
  source: {secret: {secretName: {{ quote $secret }}}}
{{- end }}
{{- end }}
{{- end }}

{{- define "glyphgate.args" -}}
- serve
- {{ printf "--host=%s" .Values.host | quote }}
- --port={{ .Values.ports.grpc }}
{{- with .Values.ports.http }}
- --http-port={{ . }}
{{- end }}
- --metrics-port={{ .Values.ports.metrics }}
- --device={{ ternary "cuda" "cpu" .Values.gpu.enabled }}
- --drain-delay={{ .Values.drain.delaySeconds }}
- --drain-timeout={{ .Values.drain.timeoutSeconds }}
{{- range .Values.models.paths }}
- {{ printf "--model=/models/%s" . | quote }}
{{- end }}
{{- range $name, $canary := .Values.models.canaries }}
- {{ printf "--canary=%s=/models/%s:%s" $name $canary.path (toJson $canary.share) | quote }}
{{- end }}
{{- range $name, $shadow := .Values.models.shadows }}
- {{ printf "--shadow=%s=/models/%s" $name $shadow.path | quote }}
{{- end }}
{{- with .Values.auditShare }}
- --audit-share={{ toJson . }}
{{- end }}
{{- if (.Values.journal).enabled }}
- --journal=/journal
- {{ printf "--journal-size=%s" (.Values.journal.size | default "1GiB") | quote }}
{{- end }}
{{- if kindIs "slice" .Values.rules }}
- --rules=/etc/glyphgate/rules/rules.yaml
{{- end }}
{{- if .Values.tls.secretName }}
- --tls-cert=/etc/glyphgate/tls/tls.crt
- --tls-key=/etc/glyphgate/tls/tls.key
{{- end }}
{{- if .Values.tls.clientCaSecretName }}
- --tls-client-ca=/etc/glyphgate/client-ca/ca.crt
{{- end }}
{{- if .Values.apiKeys.secretName }}
- --api-keys-file=/etc/glyphgate/api-keys/keys
{{- end }}
{{- range $flag, $value := .Values.settings }}
{{- if kindIs "bool" $value }}
- --{{ ternary "" "no-" $value }}{{ $flag }}
{{- else }}
{{- /* toJson, because Helm prints 1000000 as 1e+06. */}}
- {{ printf "--%s=%s" $flag (ternary $value (toJson $value) (kindIs "string" $value)) | quote }}
{{- end }}
{{- end }}
{{- end }}
