{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "webhook.metadata" . | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "webhook.selector" . | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ quote .Values.serviceMonitor.interval }}
      tlsConfig: {{ .Values.serviceMonitor.tlsConfig | default nil | required "set serviceMonitor.tlsConfig, so that Prometheus accepts the certificate" | toJson }}
{{- end }}
