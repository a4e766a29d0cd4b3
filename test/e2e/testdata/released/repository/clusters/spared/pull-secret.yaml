apiVersion: v1
kind: Secret
metadata:
  name: spared-pull-secret-2
  namespace: released
stringData: {".dockerconfigjson":"{\"auths\":{\"registry.example.com\":{\"auth\":\"cm9ib3Q6cGFzc3dvcmQtcmVuYW1lZA==\"}}}"}
type: kubernetes.io/dockerconfigjson
