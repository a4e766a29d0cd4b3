apiVersion: v1
kind: Secret
metadata:
  name: approved-pull-secret
  namespace: released
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths":{"registry.example.com":{"auth":"ZXhhbXBsZTpub3QtYS1yZWFsLXBhc3N3b3Jk"}}}'
