apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: overridden
  namespace: staged
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.9-multi
  infraID: overridden-x7k2p
  pullSecret:
    name: overridden-pull-secret
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/overridden-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/overridden-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/overridden-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/overridden-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/overridden-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/overridden-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/overridden-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
