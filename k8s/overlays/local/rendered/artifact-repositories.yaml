# Generated from ../cluster.yaml by `make render`. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: artifact-repositories
data:
  noisekit: |
    s3:
      bucket: noisekit
      endpoint: s3.noisekit.svc:9000
      region: us-east-1
      insecure: true
      keyFormat: logs/{{workflow.name}}/{{pod.name}}
      accessKeySecret:
        name: noisekit-s3
        key: AWS_ACCESS_KEY_ID
      secretKeySecret:
        name: noisekit-s3
        key: AWS_SECRET_ACCESS_KEY
