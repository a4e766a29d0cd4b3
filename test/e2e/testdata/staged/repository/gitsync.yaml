apiVersion: gitsync.hcp/v1
kind: Profile
roots: [clusters/*]
rollouts:
  maxConcurrentControlPlanes: 1
  stages:
  - {name: canary, clusters: {matchLabels: {tier: canary}}, soak: 1h}
inPlace: {preflight: false}
