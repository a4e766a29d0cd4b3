apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  name: placeholder-workers
  namespace: released
spec:
  clusterName: placeholder
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  replicas: 2
  management:
    upgradeType: Replace
  platform:
    type: KubeVirt
    kubevirt:
      compute:
        cores: 4
        memory: 16Gi
