apiVersion: batch/v1
kind: Job
metadata: {name: driver, namespace: spark}
spec:
  parallelism: 1
  completions: 1
  template:
    metadata:
      labels: {app: driver}
    spec:
      restartPolicy: Never
      nodeSelector: {karpenter.sh/nodepool: drivers}
      containers:
        - name: driver
          image: example.com/driver:1
          resources:
            requests: {cpu: 1, memory: 4Gi}
---
apiVersion: batch/v1
kind: Job
metadata: {name: executor, namespace: spark}
spec:
  parallelism: 20
  completions: 20
  template:
    metadata:
      labels: {app: executor}
    spec:
      restartPolicy: Never
      nodeSelector: {karpenter.sh/nodepool: executors}
      containers:
        - name: executor
          image: example.com/executor:1
          resources:
            requests: {cpu: 3, memory: 20Gi}
