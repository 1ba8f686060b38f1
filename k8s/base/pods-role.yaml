# The pods' account. Argo's executor reports each step's outputs, and needs nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: noisekit-pods
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: noisekit-pods
rules:
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: noisekit-pods
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: noisekit-pods
subjects:
  - kind: ServiceAccount
    name: noisekit-pods
