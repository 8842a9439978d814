# docs/operating.md#metrics-and-alerts says what to do about each.
groups:
  - name: keystone-webhook
    rules:
      - alert: KeystoneWebhookLoginsFailing
        expr: >-
          sum by (job) (rate(keystone_webhook_token_reviews_total{outcome="error"}[5m]))
          / sum by (job) (rate(keystone_webhook_token_reviews_total{outcome!="refused"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of token reviews fail, so users get Unauthorized.
      - alert: KeystoneWebhookInOutageGrace
        expr: >-
          sum by (job) (rate(keystone_webhook_outage_grace_uses_total[2m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Keystone is down. Users who are logged in are out when the grace ends.
      - alert: KeystoneWebhookNotReady
        expr: >-
          keystone_webhook_login_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Nobody has been able to log in since this server started.
      - alert: KeystoneWebhookDomainSilent
        expr: >-
          keystone_webhook_silent_domains > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Keystone does not answer for the users of a domain. The log names it.
      - alert: KeystoneWebhookOverloaded
        expr: >-
          rate(keystone_webhook_shed_validations_total{reason=~"queue_.*"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More tokens are waiting than Keystone takes.
      - alert: KeystoneWebhookConfigNotCurrent
        expr: >-
          keystone_webhook_config_state{state!="current"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The policy or the sync config is missing or broken.
      - alert: KeystoneWebhookCertificateExpiring
        expr: >-
          keystone_webhook_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate expires within 14 days.
      - alert: KeystoneWebhookCertificateBroken
        expr: >-
          keystone_webhook_certificate_reload_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The TLS files are broken, and the next restart will fail.
      - alert: KeystoneWebhookSyncFailing
        expr: >-
          rate(keystone_webhook_syncs_total{result=~"refused|abandoned|dropped"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Sync does not keep namespaces and bindings up to date.
      - alert: KeystoneWebhookLogDropped
        expr: >-
          increase(keystone_webhook_log_dropped_lines_total[10m]) > 0
        for: 0m
        labels: {severity: warning}
        annotations:
          summary: Nobody reads the log fast enough, and audit lines are lost.
      - alert: KeystoneWebhookIssuerUnreachable
        expr: >-
          rate(keystone_webhook_issuer_key_fetches_total{result="error"}[2m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The issuer's keys cannot be fetched, so a new or a withdrawn key goes unnoticed.
      - alert: KeystoneWebhookExchangesFailing
        expr: >-
          sum by (job) (rate(keystone_webhook_exchanges_total{outcome="error"}[5m]))
          / sum by (job) (rate(keystone_webhook_exchanges_total{outcome!="refused"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of the issuer's exchanges fail, so users get no cluster token.
      - alert: KeystoneWebhookSigningKeysBroken
        expr: >-
          keystone_webhook_signing_keys_reload_failing == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The issuer's key folder is broken, and the next restart will fail.
