apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - pods-role.yaml
  - user-role.yaml
  - artifact-repositories.yaml
