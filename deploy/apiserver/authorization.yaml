# For --authorization-config, in place of --authorization-mode. Only a policy needs it.
apiVersion: apiserver.config.k8s.io/v1
kind: AuthorizationConfiguration
authorizers:
  - {type: Node, name: node}
  - {type: RBAC, name: rbac}
  - type: Webhook
    name: keystone
    webhook:
      subjectAccessReviewVersion: v1
      timeout: 3s
      failurePolicy: NoOpinion
      authorizedTTL: 30s
      unauthorizedTTL: 30s
      connectionInfo:
        type: KubeConfigFile
        kubeConfigFile: /etc/kubernetes/keystone/webhook.kubeconfig
      # Nodes and service accounts match no rule, so their requests need not wait for the webhook.
      matchConditionSubjectAccessReviewVersion: v1
      matchConditions:
        - expression: >-
            has(request.extra) && 'alpha.kubernetes.io/identity/project/id' in request.extra
