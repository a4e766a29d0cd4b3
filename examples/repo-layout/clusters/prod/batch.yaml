apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  name: prod-batch
  namespace: clusters
spec:
  clusterName: prod
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  replicas: 2
  management:
    upgradeType: Replace
  config:
  - name: prod-kubelet
  platform:
    type: AWS
    aws:
      instanceType: c6i.xlarge
      subnet:
        id: subnet-0aaaaaaaaaaaaaaa1
