apiVersion: gitsync.hcp/v1
kind: Profile
roots: [clusters/*] # prod is plain YAML; lab has a kustomization, so it is built
operator: {version: "4.21"}
crds:
  platforms: [AWS, KubeVirt]
  # source: {path: crds} # the output of hypershift install render
rollouts:
  approval: automatic
  maxConcurrentPools: 5
inPlace:
  preflight: true
drift:
  schedule: "*/10 * * * *"
  action: correct
