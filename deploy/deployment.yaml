apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitsync
  namespace: gitsync
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: gitsync}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gitsync}
    spec:
      serviceAccountName: gitsync
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: gitsync
        image: gitsync
        args: [run, --listen=:8080, --cache-dir=/cache, --log-format=json]
        # Each flag has a variable: GITSYNC_REPO, GITSYNC_REF, GITSYNC_GIT_TOKEN_FILE and so on.
        envFrom:
        - configMapRef: {name: gitsync-settings}
        ports:
        - {name: http, containerPort: 8080}
        livenessProbe:
          httpGet: {path: /healthz, port: http}
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: http}
        resources:
          requests: {cpu: 100m, memory: 256Mi}
          # This covers two child processes of --worker-memory each (256 MiB). Raise the two settings together.
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: cache, mountPath: /cache}
        - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
      - name: cache
        emptyDir: {}
      - name: credentials
        secret: {secretName: gitsync-credentials, optional: true}
