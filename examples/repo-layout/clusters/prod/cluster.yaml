apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: prod
  namespace: clusters
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  infraID: prod-x7k2p
  pullSecret:
    name: prod-pull-secret
  sshKey:
    name: prod-ssh-key
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/prod-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/prod-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/prod-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/prod-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/prod-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/prod-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/prod-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
