apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 80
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
            requests: {cpu: 1500m, memory: 3Gi}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: database, namespace: shop}
spec:
  replicas: 3
  serviceName: database
  selector:
    matchLabels: {app: database}
  template:
    metadata:
      labels: {app: database}
    spec:
      nodeSelector: {karpenter.sh/nodepool: database}
      tolerations:
        - {key: example.com/database, operator: Exists}
      containers:
        - name: database
          image: example.com/database:1
          resources:
            requests: {cpu: 6, memory: 48Gi}
