{{- if or .Values.keystone.ca .Values.tls.clientCa }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "webhook.name" . }}-ca
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "webhook.labels" . | nindent 4 }}
data:
  keystone.pem: {{ quote .Values.keystone.ca }}
  client.pem: {{ quote .Values.tls.clientCa }}
{{- end }}
