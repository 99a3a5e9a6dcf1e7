{{- range $name, $spec := .Values.profiles }}
{{- if not (kindIs "invalid" $spec) }}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: {{ quote $name }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
