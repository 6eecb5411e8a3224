apiVersion: batch/v1
kind: Job
metadata: {name: unit, namespace: ci}
spec:
  parallelism: 12
  completions: 12
  template:
    metadata:
      labels: {app: unit}
    spec:
      restartPolicy: Never
      tolerations:
        - {key: example.com/ci, operator: Exists}
      containers:
        - name: unit
          image: example.com/unit:1
          resources:
            requests: {cpu: 2, memory: 4Gi, ephemeral-storage: 15Gi}
---
apiVersion: batch/v1
kind: Job
metadata: {name: android, namespace: ci}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      labels: {app: android}
      annotations:
        # For an image that no node has pulled yet.
        dunnage/image-size: 25Gi
    spec:
      restartPolicy: Never
      tolerations:
        - {key: example.com/ci, operator: Exists}
      containers:
        - name: android
          image: example.com/android:1
          resources:
            requests: {cpu: 7, memory: 24Gi, ephemeral-storage: 120Gi}
