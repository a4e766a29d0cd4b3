# The status page behind the cluster's login. The proxy faces the outside, so it has a pod and an account of its own,
# without gitsync's rights.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gitsync-login
  namespace: gitsync
  annotations:
    serviceaccounts.openshift.io/oauth-redirectreference.page: >-
      {"kind":"OAuthRedirectReference","apiVersion":"v1","reference":{"kind":"Route","name":"gitsync"}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gitsync-login
  namespace: gitsync
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gitsync-login}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gitsync-login}
    spec:
      serviceAccountName: gitsync-login
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: oauth-proxy
        image: oauth-proxy
        args:
        - --provider=openshift
        - --openshift-service-account=gitsync-login
        - --openshift-ca=/var/run/secrets/kubernetes.io/serviceaccount/ca.crt
        - --openshift-ca=/trusted-ca/ca-bundle.crt
        # Whoever may run gitsync status may see the page.
        - '--openshift-sar={"namespace":"gitsync","resource":"configmaps","verb":"list"}'
        # A forge cannot log in. gitsync checks the webhook's signature itself.
        - --skip-auth-regex=^/webhook$
        - --upstream=http://gitsync.gitsync.svc:8080
        - --pass-basic-auth=false
        - --http-address=
        - --https-address=:8443
        - --tls-cert=/tls/tls.crt
        - --tls-key=/tls/tls.key
        - --cookie-secret-file=/cookie/secret
        envFrom:
        - configMapRef: {name: gitsync-proxy, optional: true}
        ports:
        - {name: https, containerPort: 8443}
        readinessProbe:
          httpGet: {path: /oauth/healthz, port: https, scheme: HTTPS}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 128Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: tls, mountPath: /tls, readOnly: true}
        - {name: cookie, mountPath: /cookie, readOnly: true}
        - {name: trusted-ca, mountPath: /trusted-ca, readOnly: true}
      volumes:
      - name: tls
        secret: {secretName: gitsync-login-tls}
      - name: cookie
        secret: {secretName: gitsync-login-cookie}
      - name: trusted-ca
        configMap:
          name: gitsync-trusted-ca
          items: [{key: ca-bundle.crt, path: ca-bundle.crt}]
---
apiVersion: v1
kind: Service
metadata:
  name: gitsync-login
  namespace: gitsync
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: gitsync-login-tls
spec:
  selector: {app.kubernetes.io/name: gitsync-login}
  ports:
  - {name: https, port: 8443, targetPort: https}
---
apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: gitsync
  namespace: gitsync
spec:
  to: {kind: Service, name: gitsync-login}
  port: {targetPort: https}
  tls: {termination: reencrypt, insecureEdgeTerminationPolicy: Redirect}
