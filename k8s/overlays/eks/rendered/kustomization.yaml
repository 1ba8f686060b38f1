# Generated from ../cluster.yaml by `make render`. Do not edit.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: noisekit
resources:
- workflow-template.yaml
patches:
- path: artifact-repositories.yaml
