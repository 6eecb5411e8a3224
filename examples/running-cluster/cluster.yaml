# An invented cluster, cut down from what `kubectl get nodes,pods -A -o yaml` would print.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: ip-10-0-1-7
      labels:
        karpenter.sh/nodepool: default
        karpenter.sh/capacity-type: on-demand
        node.kubernetes.io/instance-type: m5.4xlarge
        topology.kubernetes.io/zone: us-east-1a
        kubernetes.io/hostname: ip-10-0-1-7
    status:
      capacity: {cpu: 16, memory: 60620Mi, ephemeral-storage: 20Gi, pods: 234}
      allocatable: {cpu: 15890m, memory: 57691Mi, ephemeral-storage: 17Gi, pods: 234}
  - apiVersion: v1
    kind: Node
    metadata:
      name: ip-10-0-2-9
      labels:
        karpenter.sh/nodepool: default
        karpenter.sh/capacity-type: on-demand
        node.kubernetes.io/instance-type: c5.xlarge
        topology.kubernetes.io/zone: us-east-1b
        kubernetes.io/hostname: ip-10-0-2-9
    status:
      capacity: {cpu: 4, memory: 7577Mi, ephemeral-storage: 20Gi, pods: 58}
      allocatable: {cpu: 3920m, memory: 6584Mi, ephemeral-storage: 17Gi, pods: 58}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cart-6d4f9c7b58-x7k2p
      namespace: shop
      ownerReferences: [{kind: ReplicaSet, name: cart-6d4f9c7b58, controller: true}]
    spec:
      nodeName: ip-10-0-1-7
      containers: [{name: main, resources: {requests: {cpu: 3, memory: 10Gi}}}]
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cart-6d4f9c7b58-q9wzt
      namespace: shop
      ownerReferences: [{kind: ReplicaSet, name: cart-6d4f9c7b58, controller: true}]
    spec:
      nodeName: ip-10-0-1-7
      containers: [{name: main, resources: {requests: {cpu: 3, memory: 10Gi}}}]
