apiVersion: v2
name: keystone-webhook
description: Lets a Kubernetes API server accept OpenStack Keystone tokens
type: application
version: 0.1.0
appVersion: 0.1.0
