# labelweave's prediction server. Name your image below, put the model on a volume claim named
# labelweave-models that several pods can read, then:
#   kubectl create secret generic labelweave-serve --from-literal=token="$(openssl rand -hex 24)"
#   kubectl apply -f kubernetes-serve.yaml
apiVersion: v1
kind: Service
metadata:
  name: labelweave-serve
spec:
  selector: {app: labelweave-serve}
  ports:
    - {name: http, port: 8000}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: labelweave-serve
spec:
  replicas: 2
  selector:
    matchLabels: {app: labelweave-serve}
  template:
    metadata:
      labels: {app: labelweave-serve}
    spec:
      automountServiceAccountToken: false
      # Kubernetes would otherwise add LABELWEAVE_SERVE_PORT and the like, for the service above.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, fsGroup: 1000}
      containers:
        - name: serve
          image: labelweave:0.1.0
          command: [labelweave, serve]
          args: [/models/tickets.model, --host=0.0.0.0, --port=8000]
          env:
            - name: LABELWEAVE_SERVE_TOKEN
              valueFrom:
                secretKeyRef: {name: labelweave-serve, key: token}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: labelweave-models, readOnly: true}
