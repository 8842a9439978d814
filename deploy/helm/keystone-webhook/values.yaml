# DaemonSet: one pod on each control plane node, in the host network, listening on 127.0.0.1.
# Deployment: replicas behind a Service.
kind: DaemonSet
replicas: 2

image:
  # Required in a checkout: where you pushed the image. A release's chart names that release's.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

keystone:
  # Required, unless the cluster takes only the tokens of an issuer.
  url: ""
  # CA certificates for Keystone, in PEM. Default: the public CAs in the image.
  ca: ""

# To accept cluster tokens. docs/deploying.md#the-issuer explains them.
issuer:
  url: ""
  # CA certificates for the issuer, in PEM. Default: the public CAs in the image.
  ca: ""
  # From `keystone-webhook issuer cluster-config --output audiences`.
  audiences: []

# While Keystone is down, users who are logged in keep their access for this long, such as 15m.
outageGrace: 0s

# Who may log in. Set at least one of these. Use ids, not names, and put them in quotes.
allow:
  projects: []
  domains: []
  all: false
# Ids of the domains whose user and group names get no prefix.
homeDomains: [default]

tls:
  # A kubernetes.io/tls Secret, which a Deployment requires. With it, the pod does not run as root.
  secretName: ""
  # Without a Secret, the pod mounts these two files from the node.
  hostCertFile: /etc/kubernetes/pki/apiserver.crt
  hostKeyFile: /etc/kubernetes/pki/apiserver.key
  # CA certificates in PEM. If set, the API server must present a client certificate from them.
  clientCa: ""

# Names of ConfigMaps in kube-system. The chart grants access to them, and you create them.
policyConfigMap: ""
syncConfigMap: ""

# What sync may create in the cluster. Role mappings do not need these.
sync:
  namespaces: false
  # The ClusterRoles that it may bind, such as [member, reader].
  bindableRoles: []

listen:
  # Default: 127.0.0.1 for a DaemonSet, 0.0.0.0 for a Deployment.
  address: ""
  port: 8443

# More flags, such as --cache-ttl=1m, and variables, such as HTTPS_PROXY.
extraArgs: []
extraEnv: []
# For the files that those flags name, such as --jws-public-keys.
extraVolumes: []
extraVolumeMounts: []

service:
  # The API server does not use the cluster's DNS, so give a Deployment a fixed address.
  clusterIP: ""

metrics:
  # If set, metrics and health checks are also served on this port, over plain HTTP on every address.
  port: 0

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # Without metrics.port, how Prometheus checks the certificate: `ca` and `serverName`.
  tlsConfig: {}

# A PrometheusRule with files/alerts.yaml. With serviceMonitor, it also tells of a pod that is down.
alerts:
  enabled: false
  labels: {}

# A ConfigMap with files/dashboard.json, for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"

resources:
  requests:
    cpu: 20m
    memory: 32Mi
  limits:
    memory: 256Mi

# Each key replaces the chart's own. Where the node's key belongs to another user, set runAsUser.
podSecurityContext: {}
securityContext: {}

# Before an upgrade replaces any pod, a pod of its own runs `check` with the new image and flags.
checkUpgrades: true
# How long that pod, or the one of `helm test`, may take. Pulling the image counts.
checkSeconds: 120

priorityClassName: system-cluster-critical
# Default for a DaemonSet: the control plane's nodes, whatever their taints.
nodeSelector: {}
tolerations: []
podAnnotations: {}
