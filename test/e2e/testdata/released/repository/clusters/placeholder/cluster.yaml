apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: placeholder
  namespace: released
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  pullSecret:
    name: placeholder-pull-secret
  dns:
    baseDomain: "" # The operator fills this in.
  platform:
    type: KubeVirt
    kubevirt:
      baseDomainPassthrough: true
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
