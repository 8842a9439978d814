# For kubeadm's --patches: makes the API server ask the webhook about tokens.
# Copy deploy/apiserver to /etc/kubernetes/keystone first.
- op: add
  path: /spec/containers/0/command/-
  value: --authentication-token-webhook-config-file=/etc/kubernetes/keystone/webhook.kubeconfig
- op: add
  path: /spec/containers/0/command/-
  value: --authentication-token-webhook-version=v1
- op: add
  path: /spec/containers/0/command/-
  value: --authentication-token-webhook-cache-ttl=30s
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: keystone, mountPath: /etc/kubernetes/keystone, readOnly: true}
- op: add
  path: /spec/volumes/-
  value:
    name: keystone
    hostPath: {path: /etc/kubernetes/keystone, type: Directory}
