# One rank in each pod of an Indexed Job. Set `image` and `command`, and then:
#
#   openssl rand -hex 32 | kubectl create secret generic train --from-file=secret=/dev/stdin
#   kubectl apply -f kubernetes.yaml
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None # gives each pod the name <job>-<index>.<service>
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed # sets JOB_COMPLETION_INDEX, the rank
  completions: 3
  parallelism: 3 # every rank must run at once
  backoffLimit: 0 # a new pod cannot join ranks that have started
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: rank
          image: example.com/train:latest
          command: [node, train.js]
          env:
            - name: TSCCL_SIZE
              value: "3" # the same as `completions`
            - name: NCCL_COMM_ID
              value: train-0.train:29500
            - name: TSCCL_SECRET
              valueFrom:
                secretKeyRef:
                  name: train
                  key: secret
