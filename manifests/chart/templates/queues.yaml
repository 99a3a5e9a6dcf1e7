{{- range $name, $spec := .Values.queues }}
{{- if not (kindIs "invalid" $spec) }}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerQueue
metadata:
  name: {{ quote $name }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
