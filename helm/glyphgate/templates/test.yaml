{{- $name := include "glyphgate.name" . }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "glyphgate.labels" . | nindent 4 }}
    app.kubernetes.io/component: test
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "glyphgate.pod" . | nindent 2 }}
  {{- with .Values.affinity }}
  affinity: {{ toJson . }}
  {{- end }}
  restartPolicy: Never
  containers:
    - name: test
      image: {{ include "glyphgate.image" . }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      {{- if or .Values.tls.secretName .Values.apiKeys.secretName }}
      # It holds no caller's credentials, so it checks that the Service connects and a Pod is ready.
      command:
        - python3
        - -c
        - |
          import http.client, socket
          socket.create_connection(("{{ $name }}", {{ .Values.ports.grpc }}), timeout=10).close()
          probe = http.client.HTTPConnection("{{ $name }}-headless", {{ .Values.ports.metrics }}, timeout=10)
          probe.request("GET", "/readyz")
          status = probe.getresponse().status
          print("/readyz:", status)
          raise SystemExit(status != 200)
      {{- else }}
      command: [glyphgate, classify, --json, "--server={{ $name }}:{{ .Values.ports.grpc }}", 房间很干净，服务也很好。]
      {{- end }}
      resources:
        requests: {cpu: 100m, memory: 128Mi}
        limits: {cpu: 1, memory: 512Mi}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
