apiVersion: v1
kind: Secret
metadata:
  name: waiting-ssh-key
  namespace: released
stringData:
  # Its private half was discarded.
  id_rsa.pub: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIIDcOTpHKauRJSDj+swQcPN0SLcmE9hFqUKL5uWoF/HM ops@example.com
