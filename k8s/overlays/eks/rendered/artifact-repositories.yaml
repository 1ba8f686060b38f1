# Generated from ../cluster.yaml by `make render`. Do not edit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: artifact-repositories
data:
  noisekit: |
    s3:
      bucket: amzn-s3-demo-bucket
      endpoint: s3.amazonaws.com
      region: us-east-1
      insecure: false
      keyFormat: logs/{{workflow.name}}/{{pod.name}}
      useSDKCreds: true
