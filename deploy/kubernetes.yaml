# A Dask cluster for labelweave. Push the image of deploy/Dockerfile to your registry and name it below, then:
#   kubectl create secret generic labelweave-tls --from-file=tls
#   kubectl apply -f kubernetes.yaml
#   kubectl port-forward deployment/labelweave-scheduler 8786 8787
#   labelweave train ... --cluster tls://127.0.0.1:8786 --tls tls
apiVersion: v1
kind: Service
metadata:
  name: labelweave-scheduler
spec:
  selector: {app: labelweave-scheduler}
  ports:
    - {name: dask, port: 8786}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelweave-scheduler
spec:
  replicas: 1
  selector:
    matchLabels: {app: labelweave-scheduler}
  template:
    metadata:
      labels: {app: labelweave-scheduler}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: scheduler
          image: labelweave:0.1.0
          command: [dask, scheduler]
          args:
            - --protocol=tls
            - --dashboard-address=127.0.0.1:8787
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/cert.pem
            - --tls-key=/tls/key.pem
          env:
            # It would drop a worker's copy of the data between two stages.
            - {name: DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START, value: "False"}
          resources:
            requests: {cpu: "1", memory: 4Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: labelweave-tls}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelweave-worker
spec:
  replicas: 4
  selector:
    matchLabels: {app: labelweave-worker}
  template:
    metadata:
      labels: {app: labelweave-worker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: worker
          image: labelweave:0.1.0
          command: [dask, worker]
          args:
            - tls://labelweave-scheduler:8786
            - --nthreads=4
            # By itself Dask would take only the share of the pod's memory that 4 is of the node's cores.
            - --memory-limit=$(POD_MEMORY)
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --preload=labelweave.tasks.preload
            - --tls-ca-file=/tls/ca.pem
            - --tls-cert=/tls/cert.pem
            - --tls-key=/tls/key.pem
          env:
            - name: POD_MEMORY
              valueFrom:
                resourceFieldRef: {resource: limits.memory}
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: labelweave-tls}
