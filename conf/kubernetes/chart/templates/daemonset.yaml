{{- $it := dict "top" . "role" (include "ossl-gpu.relays" . | empty | ternary "gpu" "relay") -}}
apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "ossl-gpu.metadata" $it | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "ossl-gpu.labels" $it | nindent 6 }}
  template: {{- include "ossl-gpu.pod" $it | nindent 4 }}
