{{/* Copies of kustomize's files, which a test keeps equal to their originals. */}}
{{- $files := list "rbac.yaml" "user-roles.yaml" "flow-schemas.yaml" }}
{{- if .Values.routing }}
{{- $files = append $files "webhook.yaml" }}
{{- end }}
{{- if .Values.podGroups }}
{{- $files = concat $files (list "podgroups.yaml" "podgroup-roles.yaml") }}
{{- end }}
{{- $refusesGangs := ternary .Values.podGroups .Values.refuseGangsWhileDown (eq (toString .Values.refuseGangsWhileDown) "auto") }}
{{- range $files }}
{{- $text := printf "files/%s" . | $.Files.Get | required (printf "the chart lacks files/%s" .) }}
{{- if and (eq . "webhook.yaml") $refusesGangs }}
{{- /* The entry goes first in the list, where kustomize's patch puts it. */}}
{{- $entry := $.Files.Get "files/gang-webhook.yaml" | regexFind "(?s)\nwebhooks:\n.*" | required "the chart lacks files/gang-webhook.yaml" }}
{{- $text = replace "\nwebhooks:\n" $entry $text }}
{{- end }}
---
{{ $text | replace "berth-system" (quote $.Release.Namespace) }}
{{- end }}
