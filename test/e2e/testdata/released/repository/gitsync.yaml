apiVersion: gitsync.hcp/v1
kind: Profile
roots: [clusters/*]
inPlace: {preflight: false, agent: {image: 'registry.example.com/agent@sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa', soak: 0s}}
rollouts: {approval: required, maxConcurrentPools: 1}
