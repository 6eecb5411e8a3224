apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 12
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: web}
      containers:
        - name: web
          image: example.com/web:1
          resources:
            requests: {cpu: 500m, memory: 1Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: search, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: example.com/search:1
          resources:
            requests: {cpu: 1, memory: 12Gi}
---
apiVersion: batch/v1
kind: Job
metadata: {name: reindex, namespace: shop}
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      labels: {app: reindex}
    spec:
      restartPolicy: Never
      containers:
        - name: reindex
          image: example.com/reindex:1
          resources:
            requests: {cpu: 4, memory: 6Gi, ephemeral-storage: 200Gi}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: logs}
  template:
    metadata:
      labels: {app: logs}
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: logs
          image: example.com/logs:1
          resources:
            requests: {cpu: 100m, memory: 128Mi}
