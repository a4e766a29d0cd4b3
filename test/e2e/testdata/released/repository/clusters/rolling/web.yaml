apiVersion: hypershift.openshift.io/v1beta1
kind: NodePool
metadata:
  name: rolling-web
  namespace: released
spec:
  clusterName: rolling
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  replicas: 3
  management:
    upgradeType: Replace
  config:
  - name: rolling-kubelet
  platform:
    type: AWS
    aws:
      instanceType: m6i.xlarge
      subnet:
        id: subnet-0aaaaaaaaaaaaaaa1
