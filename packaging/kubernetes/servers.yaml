# Two servers, each with a volume and a name that outlive its pod.
apiVersion: v1
kind: ConfigMap
metadata:
  name: varhold
data:
  # One address for each of the StatefulSet's replicas. A store keeps its number of shards.
  VARHOLD_CLUSTER: varhold-0.varhold:7070,varhold-1.varhold:7070
  VARHOLD_KEY_FILE: /etc/varhold/key
  VARHOLD_LOG: info
---
apiVersion: v1
kind: Service
metadata:
  name: varhold
spec:
  clusterIP: None
  # Clients wait for a server by themselves, and find it sooner if its name never stops resolving.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: varhold
    app.kubernetes.io/component: server
  ports:
    - name: varhold
      port: 7070
    - name: metrics
      port: 9470
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: varhold
spec:
  serviceName: varhold
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: varhold
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        app.kubernetes.io/name: varhold
        app.kubernetes.io/component: server
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7070
        fsGroup: 7070
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: server
          image: varhold:0.1.0
          args: [join, --data, /data, --ps-option=--metrics=0.0.0.0:9470]
          envFrom:
            - configMapRef:
                name: varhold
          ports:
            - name: varhold
              containerPort: 7070
            - name: metrics
              containerPort: 9470
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
          volumeMounts:
            - name: data
              mountPath: /data
            - name: key
              mountPath: /etc/varhold
              readOnly: true
      volumes:
        - name: key
          secret:
            secretName: varhold-key
            defaultMode: 288 # 0440: a key that all users can read is refused.
  # A block volume. Network filesystems are refused.
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
