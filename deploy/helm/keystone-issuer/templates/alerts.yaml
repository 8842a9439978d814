{{- if (.Values.alerts).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "issuer.metadata" . | nindent 2 }}
    {{- with .Values.alerts.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
  {{- if .Values.podMonitor.enabled }}
  {{- /* A server that is down has no metrics, so this needs the job that the PodMonitor makes. */}}
  {{- $up := printf `up{job="%s/%s"}` .Release.Namespace (include "issuer.name" .) }}
        - alert: KeystoneWebhookIssuerDown
          expr: {{ printf "%s == 0 or absent(%s)" $up $up | quote }}
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A pod of the issuer does not answer, or there is none.
  {{- end }}
{{- end }}
