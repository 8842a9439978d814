{{- if (.Values.alerts).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "webhook.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
  {{- if .Values.serviceMonitor.enabled }}
  {{- /* A server that is down has no metrics, so this needs the job that the ServiceMonitor makes. */}}
  {{- $up := printf `up{job="%s", namespace="%s"}` (include "webhook.name" .) .Release.Namespace }}
        - alert: KeystoneWebhookDown
          expr: {{ printf "%s == 0 or absent(%s)" $up $up | quote }}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A pod of the webhook does not answer, or there is none.
  {{- end }}
{{- end }}
{{- if (.Values.dashboard).enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "webhook.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "webhook.labels" . | nindent 4 }}
    {{- with .Values.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  keystone-webhook.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
