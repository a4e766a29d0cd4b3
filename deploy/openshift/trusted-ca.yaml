# The cluster network operator fills this with the public CAs and those of the cluster's proxy settings.
apiVersion: v1
kind: ConfigMap
metadata:
  name: gitsync-trusted-ca
  namespace: gitsync
  labels:
    config.openshift.io/inject-trusted-cabundle: "true"
