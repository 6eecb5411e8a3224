# Four gp3 volumes striped by Bottlerocket itself: four times the baseline throughput and IOPS of
# one, for the same price a GiB. They grow together when the pods need more.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: striped
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: striped}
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
  instanceRequirements:
    cpu: {min: 16}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: striped
spec:
  role: nodes
  amiSelectorTerms:
    - alias: bottlerocket@latest
  subnetSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  securityGroupSelectorTerms:
    - tags: {karpenter.sh/discovery: demo}
  ephemeralStorage:
    aggregate: RAID0
    stripes: 4
  metadataOptions:
    httpPutResponseHopLimit: 2   # lets the EBS CSI driver count the stripes' attachment slots
---
apiVersion: dunnage/v1
kind: Settings
metadata:
  name: default
spec:
  placement: Guided   # keep each new node for the pods that it was bought for
