apiVersion: v1
kind: Secret
metadata:
  name: spared-ssh-key
  namespace: released
stringData: {"id_rsa.pub":"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIEHmUnIkVByku0UlbyJQMzij2QmiF/hhiaYghuB+cIi0\n"}
