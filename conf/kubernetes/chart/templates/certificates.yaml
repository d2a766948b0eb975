{{- if and (include "ossl-gpu.relays" .) .Values.tls.certManager }}
{{- $authority := dict "top" . "role" "ca" }}
{{- $selfSigned := dict "top" . "role" "self-signed" -}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "ossl-gpu.metadata" $selfSigned | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "ossl-gpu.metadata" $authority | nindent 2 }}
spec:
  isCA: true
  commonName: ossl-gpu authority
  duration: 87600h
  # With a new key, certificates from before and after a renewal would refuse each other.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  secretName: {{ include "ossl-gpu.secret" $authority }}
  issuerRef: {name: {{ include "ossl-gpu.name" $selfSigned }}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "ossl-gpu.metadata" $authority | nindent 2 }}
spec:
  ca:
    secretName: {{ include "ossl-gpu.secret" $authority }}
{{- range $role, $usage := dict "gpu" "server auth" "relay" "client auth" }}
{{- $it := dict "top" $ "role" $role }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "ossl-gpu.metadata" $it | nindent 2 }}
spec:
  commonName: {{ include "ossl-gpu.name" $it }}
  {{- if eq $role "gpu" }}
  dnsNames: [{{ include "ossl-gpu.upstream" $ }}]
  {{- end }}
  usages: [digital signature, {{ $usage }}]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  secretName: {{ include "ossl-gpu.secret" $it }}
  issuerRef: {name: {{ include "ossl-gpu.name" $authority }}}
{{- end }}
{{- end }}
