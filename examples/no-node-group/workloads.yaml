apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector:
    matchLabels: {app: coredns}
  template:
    metadata:
      labels: {app: coredns}
    spec:
      nodeSelector: {karpenter.sh/nodepool: system}
      tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
      containers:
        - name: coredns
          image: example.com/coredns:1
          resources:
            requests: {cpu: 100m, memory: 70Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 4
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: example.com/web:1
          resources:
            requests: {cpu: 500m, memory: 1Gi}
