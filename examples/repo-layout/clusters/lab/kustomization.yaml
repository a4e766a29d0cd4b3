namespace: clusters
resources:
- ../../bases/kubevirt
- pull-secret.yaml
patches:
- target: {kind: HostedCluster}
  patch: |
    - {op: replace, path: /metadata/name, value: lab}
    - {op: replace, path: /spec/pullSecret/name, value: lab-pull-secret}
- target: {kind: NodePool}
  patch: |
    - {op: replace, path: /metadata/name, value: lab-workers}
    - {op: replace, path: /spec/clusterName, value: lab}
