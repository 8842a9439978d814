{{- define "issuer.name" -}}
{{ contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "issuer.selector" -}}
{{ dict "app.kubernetes.io/name" .Chart.Name "app.kubernetes.io/instance" .Release.Name | toJson }}
{{- end }}

{{- define "issuer.metadata" -}}
name: {{ include "issuer.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "issuer.selector" . | fromJson | toYaml | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "issuer.args" -}}
{{- $allow := .Values.allow -}}
{{- if eq $allow.all (or $allow.projects $allow.domains | empty | not) -}}
{{- fail "say who may log in: set allow.projects or allow.domains, or else allow.all" -}}
{{- end -}}
- issuer
- serve
- {{ print "--issuer-url=" (required "set issuerUrl" .Values.issuerUrl) | quote }}
- {{ print "--token-ttl=" .Values.tokenTtl | quote }}
- --signing-keys=/etc/keystone-issuer/keys
- --listen=:8443
- --metrics-listen=:9443
- --tls-cert-file=/etc/keystone-issuer/tls/tls.crt
- --tls-private-key-file=/etc/keystone-issuer/tls/tls.key
- {{ print "--keystone-url=" (required "set keystone.url" .Values.keystone.url) | quote }}
{{- if .Values.keystone.ca }}
- --keystone-ca-file=/etc/keystone-issuer/ca/keystone.pem
{{- end }}
{{- if $allow.all }}
- --allow-all
{{- end }}
{{- range $flag, $values := dict "public-keystone-url" .Values.keystone.publicUrls "allow-project" $allow.projects "allow-domain" $allow.domains "home-domain" .Values.homeDomains }}
{{- range $values }}
- {{ printf "--%s=%s" $flag . | quote }}
{{- end }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
