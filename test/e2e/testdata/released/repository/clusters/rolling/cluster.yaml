apiVersion: hypershift.openshift.io/v1beta1
kind: HostedCluster
metadata:
  name: rolling
  namespace: released
spec:
  release:
    image: quay.io/openshift-release-dev/ocp-release:4.20.2-multi
  infraID: rolling-x7k2p
  pullSecret:
    name: rolling-pull-secret
  sshKey:
    name: rolling-ssh-key
  dns:
    baseDomain: example.com
  platform:
    type: AWS
    aws:
      region: us-east-2
      resourceTags:
      - {key: cost-center, value: platform}
      rolesRef:
        controlPlaneOperatorARN: arn:aws:iam::111122223333:role/rolling-controlPlaneOperator
        imageRegistryARN: arn:aws:iam::111122223333:role/rolling-imageRegistry
        ingressARN: arn:aws:iam::111122223333:role/rolling-ingress
        kubeCloudControllerARN: arn:aws:iam::111122223333:role/rolling-kubeCloudController
        networkARN: arn:aws:iam::111122223333:role/rolling-network
        nodePoolManagementARN: arn:aws:iam::111122223333:role/rolling-nodePoolManagement
        storageARN: arn:aws:iam::111122223333:role/rolling-storage
  services:
  - service: APIServer
    servicePublishingStrategy: {type: LoadBalancer}
  - service: OAuthServer
    servicePublishingStrategy: {type: Route}
  - service: Konnectivity
    servicePublishingStrategy: {type: Route}
  - service: Ignition
    servicePublishingStrategy: {type: Route}
