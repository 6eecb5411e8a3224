# Nodes that call a partner's API from addresses on its allow list. Each takes one of the Elastic
# IPs before it takes pods, so there are never more nodes than addresses.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: egress
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: egress}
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
      taints:
        - {key: example.com/egress, effect: NoSchedule}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: egress
spec:
  role: nodes
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo, kubernetes.io/role/elb: "1"}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  # The subnets above are public. A node needs an address to join by, until it has its own.
  associatePublicIPAddress: true
  # Or select them by tags.
  elasticIPSelectorTerms:
    - id: eipalloc-0a1b2c3d4e5f60001
    - id: eipalloc-0a1b2c3d4e5f60002
---
apiVersion: dunnage/v1
kind: Settings
metadata:
  name: default
spec:
  placement: Guided   # keep each new node for the pods that it was bought for
