apiVersion: v1
kind: Service
metadata:
  name: gitsync
  namespace: gitsync
  labels: {app.kubernetes.io/name: gitsync}
spec:
  selector: {app.kubernetes.io/name: gitsync}
  ports:
  - {name: http, port: 8080, targetPort: http}
