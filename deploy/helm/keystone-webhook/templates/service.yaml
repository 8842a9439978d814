{{- if and (include "webhook.loopback" .) (or (eq .Values.kind "Deployment") .Values.serviceMonitor.enabled) }}
{{- fail "neither a Service nor Prometheus can reach loopback: set listen.address to 0.0.0.0" }}
{{- end }}
{{- if not (include "webhook.loopback" .) }}
apiVersion: v1
kind: Service
metadata:
  {{- include "webhook.metadata" . | nindent 2 }}
spec:
  {{- with .Values.service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector:
    {{- include "webhook.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.listen.port }}
      targetPort: https
{{- end }}
