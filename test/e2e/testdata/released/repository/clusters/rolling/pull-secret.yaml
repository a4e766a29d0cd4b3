apiVersion: v1
kind: Secret
metadata:
  name: rolling-pull-secret
  namespace: released
stringData: {".dockerconfigjson":"{\"auths\":{\"registry.example.com\":{\"auth\":\"cm9ib3Q6cGFzc3dvcmQtc2Vjb25k\"}}}"}
type: kubernetes.io/dockerconfigjson
