# Where Argo puts each workflow's copy of the report. An overlay's rendered/ fills it in from cluster.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: artifact-repositories
