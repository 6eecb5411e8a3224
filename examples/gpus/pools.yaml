# The alias picks the NVIDIA image for GPU types; install the device plugin as usual. The taint
# keeps other pods off, and the disk leaves room for large images and models.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: gpu
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: gpu}
      requirements:
        - key: karpenter.k8s.aws/instance-gpu-manufacturer
          operator: In
          values: [nvidia]
      taints:
        - {key: nvidia.com/gpu, effect: NoSchedule}
  limits:
    nvidia.com/gpu: 8
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 10m
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: gpu
spec:
  role: nodes
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  ephemeralStorage:
    imageHeadroom: 40Gi
---
apiVersion: dunnage/v1
kind: Settings
metadata:
  name: default
spec:
  placement: Guided   # keep each new node for the pods that it was bought for
