{{- include "glyphgate.checks" . }}
{{- $folders := include "glyphgate.folders" . | fromYaml }}
{{- $size := include "glyphgate.size" . | fromYaml }}
{{- $resources := $size.resources }}
{{- $keptReplicas := include "glyphgate.keptReplicas" . }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource 1)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "glyphgate.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "glyphgate.labels" . | nindent 4 }}
  {{- if $keptReplicas }}
  annotations: {glyphgate/keeps-replicas: "true"}
  {{- end }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- else if $keptReplicas }}
  replicas: {{ $keptReplicas }}
  {{- end }}
  {{- /* `--reuse-values` brings no default for a value that the last release lacked. */}}
  minReadySeconds: {{ ternary .Values.minReadySeconds 35 (hasKey .Values "minReadySeconds") }}
  strategy:
    type: RollingUpdate
    {{- if .Values.gpu.enabled }}
    # A surge would wait for ever in a cluster with no spare GPU.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "glyphgate.servers" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "glyphgate.servers" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "glyphgate.pod" . | nindent 6 }}
      {{- if and .Values.gpu.enabled .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ .Values.gpu.runtimeClassName | quote }}
      {{- end }}
      # After the drain, the last traces may take 10 seconds to leave.
      terminationGracePeriodSeconds: {{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 15 }}
      {{- include "glyphgate.spread" . | nindent 6 }}
      {{- with .Values.models.initContainers }}
      {{- $mounts := list (dict "name" "models" "mountPath" "/models") (dict "name" "tmp" "mountPath" "/tmp") }}
      initContainers:
        {{- range . }}
        {{- $container := mergeOverwrite (dict "securityContext" (deepCopy $.Values.securityContext)) . }}
        - {{- set $container "volumeMounts" (concat $mounts (.volumeMounts | default list)) | toYaml | nindent 10 }}
        {{- end }}
      {{- end }}
      containers:
        - name: server
          image: {{ include "glyphgate.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{- include "glyphgate.args" . | nindent 12 }}
          {{- /* A variable, because an image from before `--workers` would refuse the flag. */}}
          {{- $workers := list (dict "name" "GLYPHGATE_WORKERS" "value" (toString $size.workers)) }}
          {{- $ledger := list }}
          {{- if (.Values.ledger).secretName }}
          {{- $url := dict "secretKeyRef" (dict "name" .Values.ledger.secretName "key" "url") }}
          {{- $ledger = list (dict "name" "GLYPHGATE_LEDGER" "valueFrom" $url) }}
          {{- else if .Values.auditShare }}
          {{- $state := ternary "/journal/.state" "/tmp" (hasKey $folders "journal") }}
          {{- $ledger = list (dict "name" "XDG_STATE_HOME" "value" (ternary "/ledger" $state (hasKey $folders "ledger"))) }}
          {{- end }}
          {{- with concat (ternary $workers list (or .Values.gpu.enabled (gt (int $size.workers) 1))) $ledger (.Values.env | default list) }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: {{ .Values.ports.grpc }}}
            {{- with .Values.ports.http }}
            - {name: http, containerPort: {{ . }}}
            {{- end }}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
          # The kubelet's gRPC probes cannot speak TLS. The metrics port is always plain HTTP.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div (add1 .Values.startupSeconds) 2 }}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 3
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $folder := $folders }}
            - {name: {{ $name }}, mountPath: {{ $folder.path }}, readOnly: {{ not $folder.writable }}}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $name, $folder := $folders }}
        - name: {{ $name }}
          {{- toYaml $folder.source | nindent 10 }}
        {{- end }}
