{{/* Subcharts cannot read the umbrella's Chart.yaml, so its appVersion is repeated here. */}}
{{- define "pawl.version" -}}0.2.0{{- end }}

{{/* The templates below take the context of a subchart, whose name is that of its component. */}}

{{- define "pawl.name" -}}pawl-{{ .Chart.Name }}{{- end }}

{{- define "pawl.selector" -}}
app.kubernetes.io/name: pawl
app.kubernetes.io/component: {{ .Chart.Name }}
{{- end }}

{{- define "pawl.labels" -}}
{{ include "pawl.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ include "pawl.version" . | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object. Takes a list of the context and the name. */}}
{{- define "pawl.metadata" -}}
{{- $ := first . -}}
metadata:
  name: {{ last . | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "pawl.labels" $ | nindent 4 }}
{{- end }}

{{/* The same with further labels, which are the list's third item. */}}
{{- define "pawl.labelledMetadata" -}}
{{- $head := include "pawl.metadata" (initial .) | fromYaml }}
{{- toYaml (merge $head (dict "metadata" (dict "labels" (last .)))) }}
{{- end }}

{{/* The same for an object that belongs to no namespace. */}}
{{- define "pawl.clusterMetadata" -}}
metadata:
  name: {{ last . | quote }}
  labels: {{- include "pawl.labels" (first .) | nindent 4 }}
{{- end }}

{{/* Each service's account, as YAML. helm upgrade --reuse-values from 0.1.0 brings none for cleanup. */}}
{{- define "pawl.serviceAccounts" -}}
{{ merge (dict) .Values.global.serviceAccounts (dict "cleanup" "kyverno-cleanup-controller") | toYaml }}
{{- end }}

{{- define "pawl.serviceAccount" -}}{{ get (include "pawl.serviceAccounts" . | fromYaml) .Chart.Name }}{{- end }}

{{/* The user name of a service. Takes a list of the context and the service. */}}
{{- define "pawl.username" -}}
system:serviceaccount:{{ (first .).Release.Namespace }}:{{ get (include "pawl.serviceAccounts" (first .) | fromYaml) (last .) }}
{{- end }}

{{/* Not empty in observe mode. helm upgrade --reuse-values from 0.1.0 brings no mode. */}}
{{- define "pawl.observes" -}}{{ if eq (toString .Values.global.mode) "observe" }}true{{ end }}{{- end }}

{{/* The mutating webhook configuration for global.mutateEarly, or nothing. */}}
{{- define "pawl.earlyWebhooks" -}}{{ if .Values.global.mutateEarly }}kyverno-resource-mutating-webhook-cfg-pawl{{ end }}{{- end }}

{{/* The names by which the API server may know intake, separated by commas. */}}
{{- define "pawl.webhookHosts" -}}
pawl-intake.{{ .Release.Namespace }}.svc{{ with .Values.global.webhookURL }},{{ (urlParse .).hostname }}{{ end }}
{{- end }}

{{- define "pawl.nats.credentials" -}}{{ .Values.global.nats.existingSecret | default "pawl-nats-credentials" }}{{- end }}

{{/*
Not empty if a service has a NATS user. Takes a list of the context and the service.
A Secret made for 0.1.0 has no key for cleanup. An optional key would not do: Kubernetes leaves a reference to a missing
variable as it is, and that text would become the password.
*/}}
{{- define "pawl.nats.hasUser" -}}
{{- $nats := (first .).Values.global.nats }}
{{- if or (ne (last .) "cleanup") (not $nats.existingSecret) $nats.cleanupUser }}true{{ end }}
{{- end }}

{{- define "pawl.nats.tls" -}}{{ .Values.global.nats.tls.existingSecret | default "pawl-nats-tls" }}{{- end }}

{{/* The host names of the chart's own NATS nodes, separated by spaces. */}}
{{- define "pawl.nats.hosts" -}}
{{- range $i := until (int .Values.global.nats.replicas) }}{{ if $i }} {{ end }}pawl-nats-{{ $i }}.pawl-nats.{{ $.Release.Namespace }}.svc{{ end }}
{{- end }}

{{- define "pawl.nats.url" -}}
{{- with .Values.global.nats.url }}{{ . }}{{ else }}
{{- range $i, $host := include "pawl.nats.hosts" . | splitList " " }}{{ if $i }},{{ end }}nats://{{ $host }}:4222{{ end }}
{{- end }}
{{- end }}
