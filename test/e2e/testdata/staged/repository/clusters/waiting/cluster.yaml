apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: waiting
  namespace: staged
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.9-multi
  infraID: waiting-x7k2p
  pullSecret:
    name: waiting-pull-secret
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/waiting-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/waiting-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/waiting-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/waiting-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/waiting-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/waiting-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/waiting-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
