# What OpenShift needs on top of the base. docs/openshift.md shows how to add it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [trusted-ca.yaml, login.yaml, network-policy.yaml, service-monitor.yaml, rules.yaml]
patches:
- path: egress.yaml
