# Room for four CI runners is kept ready in working hours, so that a build does not wait
# for a node to boot. The API always has room for a fifth more pods than it runs.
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
  limits:
    cpu: 200
  disruption:
    consolidateAfter: 5m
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
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: runners
  namespace: ci
  annotations:
    dunnage/schedule: "0 8 * * 1-5"
    dunnage/duration: 10h
    dunnage/time-zone: Europe/Berlin
spec:
  podTemplateRef: {name: runner}
  replicas: 4
---
apiVersion: v1
kind: PodTemplate
metadata:
  name: runner
  namespace: ci
template:
  spec:
    containers:
      - name: runner
        image: example.com/runner:1
        resources:
          requests: {cpu: 2, memory: 4Gi, ephemeral-storage: 15Gi}
---
apiVersion: autoscaling.x-k8s.io/v1beta1
kind: CapacityBuffer
metadata:
  name: api
  namespace: shop
spec:
  scalableRef: {apiGroup: apps, kind: Deployment, name: api}
  percentage: 20
  limits: {cpu: 16}
---
apiVersion: dunnage/v1
kind: Settings
metadata:
  name: default
spec:
  placement: Guided   # keep each new node for the pods that it was bought for
