# Goes into /etc/kubernetes/manifests on each control plane node.
# Set the image, Keystone's URL and the project's id.
apiVersion: v1
kind: Pod
metadata:
  name: keystone-webhook
  namespace: kube-system
  labels:
    component: keystone-webhook
spec:
  hostNetwork: true
  dnsPolicy: Default
  priorityClassName: system-node-critical
  securityContext:
    # Only root may read the API server's key.
    runAsUser: 0
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: webhook
      image: example.com/keystone-webhook:0.1.0
      command: [/bin/keystone-webhook]
      args:
        - --keystone-url=https://keystone.example.com/v3
        - --allow-project=PROJECT_ID
        - --outage-grace=15m
        - --listen=127.0.0.1:8443
        - --tls-cert-file=/etc/keystone-webhook/tls.crt
        - --tls-private-key-file=/etc/keystone-webhook/tls.key
      livenessProbe:
        httpGet: {host: 127.0.0.1, port: 8443, scheme: HTTPS, path: /healthz}
        timeoutSeconds: 5
      readinessProbe:
        httpGet: {host: 127.0.0.1, port: 8443, scheme: HTTPS, path: /readyz/login}
        timeoutSeconds: 5
      resources:
        requests: {cpu: 20m, memory: 32Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - {name: cert, mountPath: /etc/keystone-webhook/tls.crt, readOnly: true}
        - {name: key, mountPath: /etc/keystone-webhook/tls.key, readOnly: true}
  # Two files, not their folder, which also holds the key of the cluster's CA.
  volumes:
    - name: cert
      hostPath: {path: /etc/kubernetes/pki/apiserver.crt, type: File}
    - name: key
      hostPath: {path: /etc/kubernetes/pki/apiserver.key, type: File}
