apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: braked
  namespace: staged
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  infraID: braked-x7k2p
  pullSecret:
    name: braked-pull-secret
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/braked-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/braked-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/braked-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/braked-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/braked-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/braked-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/braked-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
