apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  name: braked-web
  namespace: staged
spec:
  clusterName: braked
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  replicas: 3
  management:
    upgradeType: Replace
  platform:
    type: AWS
    aws:
      instanceType: m7i.large
      subnet:
        id: subnet-0aaaaaaaaaaaaaaa1
