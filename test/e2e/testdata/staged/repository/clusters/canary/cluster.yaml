apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  labels: {tier: canary}
  name: canary
  namespace: staged
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.9-multi
  infraID: canary-x7k2p
  pullSecret:
    name: canary-pull-secret
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/canary-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/canary-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/canary-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/canary-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/canary-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/canary-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/canary-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
