{{- $relays := include "ossl-gpu.relays" . }}
{{- range $role := empty $relays | ternary (list "gpu") (list "gpu" "relay") }}
{{- $it := dict "top" $ "role" $role }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "ossl-gpu.metadata" $it | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "ossl-gpu.labels" $it | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- if and $relays (eq $role "gpu") }}
    - ports: [{port: 7440}]
      from:
        - podSelector:
            matchLabels: {{- include "ossl-gpu.labels" (dict "top" $ "role" "relay") | nindent 14 }}
    {{- end }}
    {{- /* A rule with an empty "from" would let everyone in. */}}
    {{- if and $.Values.metrics.enabled $.Values.metrics.readers }}
    - ports: [{port: 9436}]
      from: {{ toJson $.Values.metrics.readers }}
    {{- end }}
  {{- if eq $role "relay" }}
  egress:
    - ports: [{port: 7440}]
      to:
        - podSelector:
            matchLabels: {{- include "ossl-gpu.labels" (dict "top" $ "role" "gpu") | nindent 14 }}
    # The name server may be a pod, or a cache on the node.
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
  {{- end }}
{{- end }}
