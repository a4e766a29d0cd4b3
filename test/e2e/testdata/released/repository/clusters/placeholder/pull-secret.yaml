apiVersion: v1
kind: Secret
metadata:
  name: placeholder-pull-secret
  namespace: released
stringData: {".dockerconfigjson":"{\"auths\":{\"registry.example.com\":{\"auth\":\"cm9ib3Q6cGFzc3dvcmQtZmlyc3Q=\"}}}"}
type: kubernetes.io/dockerconfigjson
