# What submit, schedule, estimate, status, logs, stop and the Argo UI need. Bind it to the people who run sweeps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: noisekit-user
rules:
  - apiGroups: [argoproj.io]
    resources: [workflows, cronworkflows]
    verbs: [create, get, list, watch, update, patch, delete]
  - apiGroups: [argoproj.io]
    resources: [workflowtemplates]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
