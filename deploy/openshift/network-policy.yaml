# gitsync has no login of its own, so only the login proxy and the monitoring stack may reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gitsync
  namespace: gitsync
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: gitsync}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: http}]
    from:
    - podSelector:
        matchLabels: {app.kubernetes.io/name: gitsync-login}
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: openshift-user-workload-monitoring}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gitsync-login
  namespace: gitsync
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: gitsync-login}
  policyTypes: [Ingress]
  ingress:
  - ports: [{port: https}]
    from:
    - namespaceSelector:
        matchLabels: {policy-group.network.openshift.io/ingress: ""}
