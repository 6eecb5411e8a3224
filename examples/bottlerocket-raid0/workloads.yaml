apiVersion: batch/v1
kind: Job
metadata: {name: transcode, namespace: media}
spec:
  parallelism: 6
  completions: 6
  template:
    metadata:
      labels: {app: transcode}
    spec:
      restartPolicy: Never
      containers:
        - name: transcode
          image: example.com/transcode:1
          resources:
            requests: {cpu: 2, memory: 3Gi, ephemeral-storage: 60Gi}
