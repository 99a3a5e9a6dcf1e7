{{/* Copies of kustomize's files, which a test keeps equal to their originals. */}}
{{- $files := list "rbac.yaml" "user-roles.yaml" "flow-schemas.yaml" }}
{{- if .Values.routing }}
{{- $files = append $files "webhook.yaml" }}
{{- end }}
{{- if .Values.podGroups }}
{{- $files = concat $files (list "podgroups.yaml" "podgroup-roles.yaml") }}
{{- end }}
{{- range $files }}
---
{{ printf "files/%s" . | $.Files.Get | required (printf "the chart lacks files/%s" .) | replace "berth-system" (quote $.Release.Namespace) }}
{{- end }}
