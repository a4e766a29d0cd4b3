apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: approved
  namespace: released
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  infraID: approved-x7k2p
  pullSecret:
    name: approved-pull-secret
  sshKey:
    name: approved-ssh-key
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/approved-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/approved-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/approved-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/approved-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/approved-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/approved-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/approved-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
