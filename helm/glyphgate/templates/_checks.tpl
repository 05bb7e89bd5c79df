{{/* Values that are each valid, but not together. The schema's messages cannot say why. */}}
{{- define "glyphgate.checks" -}}
{{- $filled := or .Values.models.volume .Values.models.initContainers }}
{{- $trials := or .Values.models.canaries .Values.models.shadows }}
{{- if and $trials (not .Values.models.paths) }}
{{- fail "models.canaries and models.shadows stand beside the models of models.paths; list those" }}
{{- end }}
{{- if and .Values.models.paths (not $filled) }}
{{- fail "models.paths needs models.volume or models.initContainers to supply the bundles" }}
{{- end }}
{{- if and $filled (not .Values.models.paths) }}
{{- fail "models.paths is empty, so the example model would be served; list the bundles' folders" }}
{{- end }}
{{- if and (.Values.journal).enabled (not (.Values.journal).volume) }}
{{- fail "journal.enabled needs journal.volume, such as {persistentVolumeClaim: {claimName: journal}}; for a journal that is lost with its Pod, write {emptyDir: {}}" }}
{{- end }}
{{- if and .Values.tls.clientCaSecretName (not .Values.tls.secretName) }}
{{- fail "tls.clientCaSecretName needs tls.secretName, the server's own certificate" }}
{{- end }}
{{- if eq (int .Values.ports.grpc) (int .Values.ports.metrics) }}
{{- fail "ports.grpc and ports.metrics must differ" }}
{{- end }}
{{- if and .Values.ports.http (has (int .Values.ports.http) (list (int .Values.ports.grpc) (int .Values.ports.metrics))) }}
{{- fail "ports.http must differ from ports.grpc and ports.metrics" }}
{{- end }}
{{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) }}
{{- fail "autoscaling.minReplicas must not be above autoscaling.maxReplicas" }}
{{- end }}
{{- if and .Values.prometheusRule.enabled (not .Values.serviceMonitor.enabled) }}
{{- fail "prometheusRule.enabled needs serviceMonitor.enabled: the alerts select the job that it sets" }}
{{- end }}
{{- $replicas := ternary .Values.autoscaling.maxReplicas .Values.replicaCount .Values.autoscaling.enabled }}
{{- if and .Values.auditShare (gt (int $replicas) 1) (not (.Values.ledger).secretName) }}
{{- fail "auditShare on several replicas needs ledger.secretName, a Secret with a PostgreSQL URL under the key url; or run one replica" }}
{{- end }}
{{- $owned := dict
  "host" "host" "port" "ports.grpc" "metrics-port" "ports.metrics" "device" "gpu.enabled"
  "workers" "workers" "drain-delay" "drain.delaySeconds" "drain-timeout" "drain.timeoutSeconds"
  "model" "models.paths" "rules" "rules" "tls-cert" "tls.secretName" "tls-key" "tls.secretName"
  "tls-client-ca" "tls.clientCaSecretName" "api-keys-file" "apiKeys.secretName"
  "http-port" "ports.http" "audit-share" "auditShare" "journal" "journal.enabled"
  "journal-size" "journal.size" "canary" "models.canaries" "shadow" "models.shadows"
  "ledger" "ledger.secretName" }}
{{- range $flag, $value := $owned }}
{{- if hasKey ($.Values.settings | default dict) $flag }}
{{- fail (printf "settings.%s: the chart sets this flag; set the value %s instead" $flag $value) }}
{{- end }}
{{- end }}
{{- end }}
