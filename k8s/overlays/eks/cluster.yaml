# Amazon EKS, with a GPU pool and workload identity. Put in your own account, region and bucket.
namespace: noisekit
image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit
bucket: amzn-s3-demo-bucket
region: us-east-1
gpus: 1
gpu_resource: nvidia.com/gpu
node_selector: {}  # such as {node.kubernetes.io/instance-type: g6.2xlarge}
tolerations: []  # the GPU resource's own taint is always tolerated
cpu: 6
memory: 24Gi
precision: bf16  # fp32 for a T4 or a V100
parallelism: 16
