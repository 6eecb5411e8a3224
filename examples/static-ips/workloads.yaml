apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway, namespace: payments}
spec:
  replicas: 3
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels: {app: gateway}
    spec:
      nodeSelector: {karpenter.sh/nodepool: egress}
      tolerations:
        - {key: example.com/egress, operator: Exists}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: gateway}
      containers:
        - name: gateway
          image: example.com/gateway:1
          resources:
            requests: {cpu: 1, memory: 1Gi}
