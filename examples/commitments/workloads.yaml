apiVersion: apps/v1
kind: Deployment
metadata: {name: render, namespace: media}
spec:
  replicas: 18
  selector:
    matchLabels: {app: render}
  template:
    metadata:
      labels: {app: render}
    spec:
      containers:
        - name: render
          image: example.com/render:1
          resources:
            requests: {cpu: 3500m, memory: 4Gi}
            limits: {smarter-devices/fuse: 1}
