apiVersion: v1
kind: ConfigMap
metadata:
  name: spared-kubelet
  namespace: released
data:
  config: |
    apiVersion: machineconfiguration.openshift.io/v1
    kind: KubeletConfig
    metadata:
      name: max-pods
    spec:
      kubeletConfig:
        maxPods: 250
