# Dunnage runs outside the cluster, so the cluster needs no node group. A static pool keeps two
# small nodes for CoreDNS and its like, which tolerate CriticalAddonsOnly.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: system
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - key: node.kubernetes.io/instance-type
          operator: In
          values: [m7g.medium, m6g.medium]
      taints:
        - {key: CriticalAddonsOnly, effect: NoSchedule}
      expireAfter: 336h
  replicas: 2
  limits:
    nodes: 3 # one more, so that a replacement is ready before a node goes
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - key: kubernetes.io/arch
          operator: In
          values: [amd64]
        - key: karpenter.k8s.aws/instance-category
          operator: In
          values: [c, m, r]
        - key: karpenter.k8s.aws/instance-generation
          operator: Gt
          values: ["4"]
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: nodes
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
---
apiVersion: dunnage/v1
kind: Settings
metadata:
  name: default
spec:
  placement: Guided   # keep each new node for the pods that it was bought for
