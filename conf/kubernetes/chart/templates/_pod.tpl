{{- define "ossl-gpu.confined" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* The pod of a role. */}}
{{- define "ossl-gpu.pod" -}}
{{- $values := .top.Values }}
{{- $own := get $values .role }}
{{- $image := required "set image to one built from conf/Containerfile" $values.image | quote }}
{{- $hasTls := include "ossl-gpu.relays" .top }}
{{- $listens := and $hasTls (eq .role "gpu") }}
{{- $folder := print "/run/ossl-gpu-pods/" (include "ossl-gpu.folder" .top) -}}
metadata:
  labels: {{- include "ossl-gpu.labels" . | nindent 4 }}
  {{- if $values.metrics.enabled }}
  annotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "9436"
  {{- end }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  imagePullSecrets: {{ toJson $values.imagePullSecrets }}
  nodeSelector: {{ toJson $own.nodeSelector }}
  tolerations: {{ toJson $own.tolerations }}
  {{- with $own.runtimeClassName }}
  runtimeClassName: {{ quote . }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 7440
    runAsGroup: 7440
    fsGroup: 7440
    seccompProfile: {type: RuntimeDefault}
  {{- if not $listens }}
  # The kubelet makes both folders for root, open to all, and fsGroup does not apply to them. Their
  # owner needs no capability to give the inner one to the service, and to shut the node's own
  # users out of the outer one.
  initContainers:
    - name: folders
      image: {{ $image }}
      command: [sh, -ec, 'chmod 700 "${0%/*}"; chgrp 7440 "$0"; chmod 775 "$0"', {{ $folder }}]
      resources:
        requests: {cpu: 10m, memory: 16Mi}
      securityContext:
        runAsNonRoot: false
        runAsUser: 0
        {{- include "ossl-gpu.confined" . | nindent 8 }}
      volumeMounts:
        - {name: all-sockets, mountPath: /run/ossl-gpu-pods}
  {{- end }}
  containers:
    - name: service
      image: {{ $image }}
      command: [ossl-gpud]
      args:
        {{- if $listens }}
        - --listen={{ $values.listenAddress }}:7440
        {{- else }}
        - --any-user
        {{- end }}
        {{- if eq .role "relay" }}
        - --upstream={{ include "ossl-gpu.upstream" .top }}:7440
        {{- end }}
        {{- if $hasTls }}
        - --tls-cert=/etc/ossl-gpu/tls.crt
        - --tls-key=/etc/ossl-gpu/tls.key
        - --tls-ca=/etc/ossl-gpu/ca.crt
        {{- end }}
        {{- range $own.args }}
        - {{ quote . }}
        {{- end }}
      {{- if $listens }}
      ports:
        - {name: relays, containerPort: 7440}
      {{- end }}
      readinessProbe:
        exec: {command: [ossl-gpu, status, --ready]}
        periodSeconds: 5
        timeoutSeconds: 5
      # Any answer will do. The service itself retries a lost card or upstream.
      livenessProbe:
        exec: {command: [ossl-gpu, status, --json]}
        periodSeconds: 20
        timeoutSeconds: 10
      resources: {{ toJson $own.resources }}
      securityContext: {{- include "ossl-gpu.confined" . | nindent 8 }}
      volumeMounts:
        - {name: socket, mountPath: /run/ossl-gpu}
        {{- if eq .role "gpu" }}
        - {name: compiled-kernels, mountPath: /tmp}
        {{- end }}
        {{- if $hasTls }}
        # The whole Secret: files mounted by subPath are never renewed.
        - {name: tls, mountPath: /etc/ossl-gpu, readOnly: true}
        {{- end }}
    {{- if $values.metrics.enabled }}
    - name: metrics
      image: {{ $image }}
      command: [ossl-gpu, metrics, "--listen={{ $values.listenAddress }}:9436"]
      ports:
        - {name: metrics, containerPort: 9436}
      resources: {{ toJson $values.metrics.resources }}
      securityContext: {{- include "ossl-gpu.confined" . | nindent 8 }}
      volumeMounts:
        - {name: socket, mountPath: /run/ossl-gpu, readOnly: true}
    {{- end }}
  volumes:
    {{- if $listens }}
    - {name: socket, emptyDir: {}}
    {{- else }}
    - {name: all-sockets, hostPath: {path: /run/ossl-gpu-pods, type: DirectoryOrCreate}}
    - {name: socket, hostPath: {path: {{ $folder }}, type: DirectoryOrCreate}}
    {{- end }}
    {{- if eq .role "gpu" }}
    - {name: compiled-kernels, emptyDir: {}}
    {{- end }}
    {{- if $hasTls }}
    - name: tls
      secret:
        secretName: {{ include "ossl-gpu.secret" . }}
        defaultMode: 288 # 0440
    {{- end }}
{{- end }}
