# A Savings Plan for r6i, three Reserved Instances, and a device that every node advertises.
# The plan fills the commitments first, and buys the cheapest type for the pods that are left.
apiVersion: dunnage/v1
kind: Settings
metadata:
  name: default
spec:
  placement: Guided
  commitments:
    - name: r6i-plan
      requirements:
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [r6i]}
      hourly: 0.73 # two r6i.2xlarge, at 28% off $0.504
      discount: 28%
    - name: reserved
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.2xlarge]}
      count: 3
      discount: 40%
---
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: fuse
spec:
  requirements:
    - {key: karpenter.sh/nodepool, operator: In, values: [default]}
  capacity:
    smarter-devices/fuse: 20
---
# The older compute types are slower, so they count as 15% dearer.
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: older-generations
spec:
  requirements:
    - {key: karpenter.k8s.aws/instance-generation, operator: Lt, values: ["6"]}
    - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c]}
  priceAdjustment: "+15%"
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
