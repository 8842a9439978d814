# Required. The https URL at which users and clusters reach the issuer.
issuerUrl: ""
# How long a token lives, from 5s to 1h.
tokenTtl: 5m
replicas: 2

image:
  # The webhook's image. Required in a checkout; a release's chart names that release's.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

keystone:
  # Required.
  url: ""
  # Keystone's URLs as users have them, if they differ. The plugin refuses an issuer that lacks its own.
  publicUrls: []
  # CA certificates for Keystone, in PEM. Default: the public CAs in the image.
  ca: ""

# Who gets a token. Set at least one of these. Use ids, not names, and put them in quotes.
allow:
  projects: []
  domains: []
  all: false
# Ids of the domains whose user and group names get no prefix.
homeDomains: [default]

signingKeys:
  # Required. A Secret with the files that `keystone-webhook issuer new-key` makes.
  secretName: ""
tls:
  # Required. A kubernetes.io/tls Secret for the host of issuerUrl.
  secretName: ""

# Its port is 443. An ingress in front of it must speak HTTPS to it.
service:
  type: ClusterIP
  annotations: {}

# Metrics are on port 9443 of each pod, which the Service does not expose.
podMonitor:
  enabled: false
  labels: {}

# A PrometheusRule with files/alerts.yaml. With podMonitor, it also tells of a pod that is down.
alerts:
  enabled: false
  labels: {}

# More flags, such as --log-format=json, and variables, such as HTTPS_PROXY.
extraArgs: []
extraEnv: []

resources:
  requests:
    cpu: 20m
    memory: 32Mi
  limits:
    memory: 256Mi

# A null removes a key, as where the platform chooses the user.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
