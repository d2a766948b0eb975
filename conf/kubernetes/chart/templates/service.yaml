{{- if include "ossl-gpu.relays" . }}
{{- $it := dict "top" . "role" "gpu" -}}
apiVersion: v1
kind: Service
metadata: {{- include "ossl-gpu.metadata" $it | nindent 2 }}
spec:
  # The name then has the address of each ready pod, and every relay connects to all of them.
  clusterIP: None
  selector: {{- include "ossl-gpu.labels" $it | nindent 4 }}
  ports:
    - {name: relays, port: 7440}
{{- end }}
