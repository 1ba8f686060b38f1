apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
name: noisekit
nodes:
  - role: control-plane
    extraPortMappings:
      - {containerPort: 30900, hostPort: 9000, listenAddress: 127.0.0.1}  # the local overlay's S3 server
