{{/* Templates with a "role" take (dict "top" $ "role" ROLE), where ROLE is gpu or relay. */}}

{{- define "ossl-gpu.name" -}}
{{ .top.Release.Name }}-{{ .role }}
{{- end }}

{{- define "ossl-gpu.labels" -}}
app.kubernetes.io/name: ossl-gpu
app.kubernetes.io/instance: {{ .top.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "ossl-gpu.metadata" -}}
name: {{ include "ossl-gpu.name" . }}
namespace: {{ .top.Release.Namespace | quote }}
labels: {{- include "ossl-gpu.labels" . | nindent 2 }}
{{- end }}

{{- define "ossl-gpu.secret" -}}
{{ get .top.Values.tls (print .role "Secret") | default (print (include "ossl-gpu.name" .) "-tls") | quote }}
{{- end }}

{{/* The name that relays dial. */}}
{{- define "ossl-gpu.upstream" -}}
{{ .Release.Name }}-gpu.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Not empty in relay mode. */}}
{{- define "ossl-gpu.relays" -}}
{{- if eq .Values.mode "relay" }}yes
{{- else if ne .Values.mode "local" }}{{ fail "mode must be relay or local" }}
{{- end }}
{{- end }}

{{- define "ossl-gpu.folder" -}}
{{- if not (regexMatch "^[a-z0-9][a-z0-9-]*$" (toString .Values.folder)) }}
{{- fail "folder must be a name of small letters, digits and hyphens" }}
{{- end }}
{{- .Values.folder }}
{{- end }}
