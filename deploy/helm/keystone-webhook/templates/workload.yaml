apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  {{- include "webhook.metadata" . | nindent 2 }}
spec:
  {{- if eq .Values.kind "Deployment" }}
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  {{- end }}
  selector:
    matchLabels:
      {{- include "webhook.selector" . | nindent 6 }}
  template:
    {{- include "webhook.pod" . | nindent 4 }}
{{- if eq .Values.kind "Deployment" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "webhook.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "webhook.selector" . | nindent 6 }}
{{- end }}
