{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "berth.monitoringMetadata" . | nindent 2 }}
spec:
  # Makes the job `berth`, which the alerts name.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
  endpoints:
    - port: http
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "berth.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "berth.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  berth.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
