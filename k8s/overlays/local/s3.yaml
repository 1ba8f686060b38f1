# Versity's S3 gateway, for trying noisekit out. `make deploy` makes its Secret, with random keys.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: s3
spec:
  serviceName: s3
  selector:
    matchLabels: {app: s3}
  template:
    metadata:
      labels: {app: s3}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: s3
          image: docker.io/versity/versitygw:v1.8.0
          # Each folder under /data/buckets is a bucket.
          command:
            - sh
            - -c
            - mkdir -p /data/buckets/noisekit && exec versitygw --port :9000 --health /health --quiet posix /data/buckets
          env:
            - name: ROOT_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: noisekit-s3, key: AWS_ACCESS_KEY_ID}
            - name: ROOT_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: noisekit-s3, key: AWS_SECRET_ACCESS_KEY}
          ports:
            - containerPort: 9000
          readinessProbe:
            httpGet: {path: /health, port: 9000}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: s3
spec:
  type: NodePort  # k8s/kind.yaml maps it to 127.0.0.1:9000
  selector: {app: s3}
  ports:
    - {port: 9000, nodePort: 30900}
