{{/* Profiles are cluster-scoped, so a cluster has one berth, and no name depends on the release's. */}}
{{- define "berth.metadata" -}}
name: berth
namespace: {{ .Release.Namespace | quote }}
labels:
  app.kubernetes.io/name: berth
{{- end }}

{{- define "berth.monitoringMetadata" -}}
{{ include "berth.metadata" . }}
{{- with .Values.monitoring.labels }}
{{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
