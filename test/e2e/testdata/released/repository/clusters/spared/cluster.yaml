apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: spared
  namespace: released
spec:
  additionalTrustBundle: {name: spared-trust}
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  infraID: spared-x7k2p
  pullSecret:
    name: spared-pull-secret-2
  sshKey:
    name: spared-ssh-key
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/spared-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/spared-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/spared-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/spared-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/spared-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/spared-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/spared-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
