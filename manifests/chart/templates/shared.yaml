{{/* kustomize's own files, so that permissions and the webhook are stated once. */}}
{{- $files := list "rbac.yaml" "user-roles.yaml" }}
{{- if .Values.routing }}
{{- $files = append $files "webhook.yaml" }}
{{- end }}
{{- if .Values.podGroups }}
{{- $files = append $files "podgroups.yaml" }}
{{- end }}
{{- range $files }}
---
{{ printf "files/%s" . | $.Files.Get | required "a symbolic link in files/ is broken" | replace "berth-system" (quote $.Release.Namespace) }}
{{- end }}
