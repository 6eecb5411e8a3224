apiVersion: apps/v1
kind: Deployment
metadata: {name: inference, namespace: ml}
spec:
  replicas: 3
  selector:
    matchLabels: {app: inference}
  template:
    metadata:
      labels: {app: inference}
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      containers:
        - name: inference
          image: example.com/inference:1
          resources:
            requests: {cpu: 2, memory: 12Gi, ephemeral-storage: 30Gi}
            limits: {nvidia.com/gpu: 1}
