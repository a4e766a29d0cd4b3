apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  name: approved-web
  namespace: released
spec:
  clusterName: approved
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  replicas: 3
  management:
    upgradeType: Replace
  config:
  - name: approved-kubelet
  platform:
    type: AWS
    aws:
      instanceType: m6i.xlarge
      subnet:
        id: subnet-0aaaaaaaaaaaaaaa1
