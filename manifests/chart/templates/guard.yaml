{{- if .Values.guard }}
{{- /* The namespace is quoted where it is a value of its own, but not inside the user's name. */}}
{{- $namespace := .Release.Namespace }}
{{ .Files.Get "files/guard.yaml" | required "the chart lacks files/guard.yaml" | replace "berth-system" (quote $namespace) | replace (printf ":%q:" $namespace) (printf ":%s:" $namespace) }}
{{- end }}
