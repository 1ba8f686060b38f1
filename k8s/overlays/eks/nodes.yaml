# Karpenter's node pools for noisekit. They belong to no namespace, so an administrator applies them, once.
# Put your cluster's name in place of `my-cluster`. The role and the tags are those of Karpenter's own set-up guide.
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: noisekit
spec:
  role: KarpenterNodeRole-my-cluster
  amiSelectorTerms:
    - alias: al2023@latest  # on a GPU, the image with NVIDIA's driver. Pin a version once `estimate` has passed on it.
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: my-cluster}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: my-cluster}
  blockDeviceMappings:
    # The default of 20 GiB does not hold noisekit's image and a dataset. Allow 40 GiB, and the disk that `estimate` gives.
    - deviceName: /dev/xvda
      ebs: {volumeSize: 100Gi, volumeType: gp3, encrypted: true, deleteOnTermination: true}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: noisekit-gpu
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: noisekit}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-gpu-manufacturer, operator: In, values: [nvidia]}
        - {key: karpenter.k8s.aws/instance-gpu-count, operator: In, values: ["1"]}
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
      expireAfter: Never
  disruption:
    # A node that a pod failed on is empty during the pause before the retry, and so is replaced.
    consolidationPolicy: WhenEmpty
    consolidateAfter: 1m
    budgets:
      - {nodes: "100%", reasons: [Empty]}
      - {nodes: "0", reasons: [Drifted]}  # a new machine image is no reason to interrupt a run
  limits:
    nvidia.com/gpu: 16
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: noisekit-cpu
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: noisekit}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["5"]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ["1"]}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 5m
  limits:
    cpu: 16
