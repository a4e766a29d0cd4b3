apiVersion: v1
kind: Secret
metadata:
  name: waiting-pull-secret
  namespace: staged
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths":{"registry.example.com":{"auth":"ZXhhbXBsZTpub3QtYS1yZWFsLXBhc3N3b3Jk"}}}'
