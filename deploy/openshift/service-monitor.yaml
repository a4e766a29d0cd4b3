apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: gitsync
  namespace: gitsync
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gitsync}
  endpoints:
  - {port: http, path: /metrics, interval: 30s}
