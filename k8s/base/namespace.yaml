apiVersion: v1
kind: Namespace
metadata:
  name: noisekit
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
    noisekit/cluster-scoped: "true"  # `make deploy` leaves it out for a user who has only a namespace
