# Amazon EKS, with the node pools of nodes.yaml and workload identity. Put in your own account, region and bucket.
namespace: noisekit
image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit
architecture: amd64
bucket: amzn-s3-demo-bucket
region: us-east-1
gpus: 1
node_selector:
  karpenter.sh/nodepool: noisekit-gpu
  karpenter.k8s.aws/instance-gpu-name: [l4, a10g, l40s]  # each has bf16
cpu_step_node_selector:
  karpenter.sh/nodepool: noisekit-cpu
cpu: 6
memory: 24Gi  # with `cpu`, it fits a 2xlarge
precision: bf16
parallelism: 16
