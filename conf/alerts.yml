# Prometheus's rules for what `ossl-gpu metrics` serves. Name this file under rule_files.
groups:
  - name: ossl-gpu
    rules:
      - alert: OsslGpuMetricsMissing
        expr: absent(ossl_gpu_up)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No host reports ossl-gpu's metrics.

      - alert: OsslGpuNotServing
        expr: ossl_gpu_up == 0 or ossl_gpu_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No device serves, so the CPU signs. Run ossl-gpu check.

      - alert: OsslGpuWrongResults
        expr: increase(ossl_gpu_check_failures_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: Results failed their check and were withheld. Test the card.

      - alert: OsslGpuDeviceFailed
        expr: increase(ossl_gpu_device_failures_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The device failed and was reopened. Look for Xid errors in the kernel's log.

      - alert: OsslGpuOverloaded
        expr: >
          sum without (reason) (rate(ossl_gpu_cpu_fallbacks_total{reason=~"deadline|queue_full"}[5m]))
          > 0.01 * rate(ossl_gpu_rsa_private_ops_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The CPU takes over more than 1% of the work, because the device is too slow.

      - alert: OsslGpuRefusingPeers
        expr: rate(ossl_gpu_refused_connections_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The service keeps refusing a program. Its log says which.

      - alert: OsslGpuUpstreamDown
        expr: ossl_gpu_upstreams_ready < ossl_gpu_upstreams
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A relay cannot use one of its upstreams. ossl-gpu check says why.

      - alert: OsslGpuCertificateExpiring
        # A service without a certificate reports 0.
        expr: ossl_gpu_certificate_left_seconds > 0 < 3 * 86400
        labels: {severity: warning}
        annotations:
          summary: The service's --tls-cert expires within three days.
