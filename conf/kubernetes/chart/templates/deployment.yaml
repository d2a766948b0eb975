{{- if include "ossl-gpu.relays" . }}
{{- $it := dict "top" . "role" "gpu" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "ossl-gpu.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .Values.gpu.replicas }}
  # There may be no spare card for a new pod until an old one has gone.
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels: {{- include "ossl-gpu.labels" $it | nindent 6 }}
  template: {{- include "ossl-gpu.pod" $it | nindent 4 }}
{{- end }}
