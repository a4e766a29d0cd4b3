# Has gitsync reach Git, the forge and registries through the cluster's proxy, and trust the cluster's CAs.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitsync
  namespace: gitsync
spec:
  template:
    spec:
      containers:
      - name: gitsync
        env:
        - {name: SSL_CERT_FILE, value: /trusted-ca/ca-bundle.crt}
        # OpenShift gives its proxy settings only to its own pods, so they are copied into this ConfigMap.
        - name: HTTP_PROXY
          valueFrom: {configMapKeyRef: {name: gitsync-proxy, key: HTTP_PROXY, optional: true}}
        - name: HTTPS_PROXY
          valueFrom: {configMapKeyRef: {name: gitsync-proxy, key: HTTPS_PROXY, optional: true}}
        - name: NO_PROXY
          valueFrom: {configMapKeyRef: {name: gitsync-proxy, key: NO_PROXY, optional: true}}
        volumeMounts:
        - {name: trusted-ca, mountPath: /trusted-ca, readOnly: true}
      volumes:
      # Naming the key keeps the pod from starting before the bundle is there.
      - name: trusted-ca
        configMap:
          name: gitsync-trusted-ca
          items: [{key: ca-bundle.crt, path: ca-bundle.crt}]
