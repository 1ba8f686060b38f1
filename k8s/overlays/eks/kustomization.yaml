apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
components:
  - rendered
patches:
  # The IAM role that holds iam-policy.json. With EKS Pod Identity, associate the role instead, and drop this.
  - patch: |
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: noisekit-pods
        annotations:
          eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/noisekit-pods
    target: {kind: ServiceAccount, name: noisekit-pods}
