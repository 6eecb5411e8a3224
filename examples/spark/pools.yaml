# One class serves every size: shuffle space grows with the vCPUs, and types with local NVMe
# disks use those. Drivers stay on on-demand nodes; executors take spot.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: drivers
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: spark}
      requirements:
        - key: karpenter.k8s.aws/instance-category
          operator: In
          values: [c, m, r]
        - key: karpenter.k8s.aws/instance-generation
          operator: Gt
          values: ["4"]
  disruption:
    consolidationPolicy: WhenEmpty
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: executors
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: spark}
      requirements:
        - key: karpenter.sh/capacity-type
          operator: In
          values: [spot, on-demand]
        - key: karpenter.k8s.aws/instance-category
          operator: In
          values: [c, m, r]
        - key: karpenter.k8s.aws/instance-generation
          operator: Gt
          values: ["4"]
        - key: topology.kubernetes.io/zone
          operator: In
          values: [us-east-1a]
  instanceRequirements:
    cpu: {min: 8, max: 64}
    memory: {min: 32Gi}
    excludedInstanceTypes: [r5a.*]
  limits:
    cpu: 512
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 1m
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: spark
spec:
  role: nodes
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  instanceStorePolicy: RAID0
  ephemeralStorage:
    base: 20Gi
    perCPU: 10Gi
---
apiVersion: dunnage/v1
kind: Settings
metadata:
  name: default
spec:
  placement: Guided   # keep each new node for the pods that it was bought for
