resources: [cluster.yaml, workers.yaml]
