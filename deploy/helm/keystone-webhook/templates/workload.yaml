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
  # A rollout stops at a pod that fails soon after it was ready.
  minReadySeconds: 5
  selector:
    matchLabels:
      {{- include "webhook.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "webhook.labels" . | nindent 8 }}
        component: keystone-webhook
      annotations:
        # These CAs are read at the start only.
        checksum/keystone-ca: {{ print .Values.keystone.ca ((.Values.issuer).ca | default "") | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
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
