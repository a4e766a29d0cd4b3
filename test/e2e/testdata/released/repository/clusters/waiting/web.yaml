apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  name: waiting-web
  namespace: released
spec:
  clusterName: waiting
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  replicas: 4
  management:
    upgradeType: Replace
  config:
  - name: waiting-kubelet
  platform:
    type: AWS
    aws:
      instanceType: m6i.xlarge
      subnet:
        id: subnet-0aaaaaaaaaaaaaaa1
