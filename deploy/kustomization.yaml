# A base: docs/deploying.md shows the overlay that sets the image and the repository.
resources: [namespace.yaml, rbac.yaml, deployment.yaml, service.yaml]
