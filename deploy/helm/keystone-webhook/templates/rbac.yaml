apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "webhook.metadata" . | nindent 2 }}
{{- with list .Values.policyConfigMap .Values.syncConfigMap | compact | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "webhook.globalName" $ }}
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ toJson . }}
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "webhook.globalName" $ }}
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "webhook.globalName" $ }}
subjects:
  {{- include "webhook.subjects" $ | nindent 2 }}
{{- end }}
{{- if or .Values.sync.namespaces .Values.sync.bindableRoles }}
{{- $_ := required "sync needs syncConfigMap" .Values.syncConfigMap }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "webhook.globalName" . }}
rules:
  {{- if .Values.sync.namespaces }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, create]
  {{- end }}
  {{- with .Values.sync.bindableRoles }}
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, create, delete]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: {{ toJson . }}
    verbs: [bind]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "webhook.globalName" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "webhook.globalName" . }}
subjects:
  {{- include "webhook.subjects" . | nindent 2 }}
{{- end }}
