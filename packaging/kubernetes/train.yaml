# Two workers. The claim `varhold-input` is yours to make: it holds the model and its data.
apiVersion: batch/v1
kind: Job
metadata:
  name: varhold-train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 20 # A new pod resumes from its rank's stored step.
  template:
    metadata:
      labels:
        app.kubernetes.io/name: varhold
        app.kubernetes.io/component: worker
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7070
        fsGroup: 7070
      containers:
        - name: worker
          image: varhold:0.1.0
          workingDir: /input
          args:
            - join
            - --workers=2
            - --
            - varhold
            - train
            - model.meta
            - --feed=images=train-images-idx3-ubyte.gz
            - --feed=labels=train-labels-idx1-ubyte.gz
            - --batch=128
            - --epochs=2
            - --target=train
            - --fetch=loss
          envFrom:
            - configMapRef:
                name: varhold
          env:
            - name: VARHOLD_JOB
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
            # A pod sees all of its node's cores, whatever its share of them.
            - name: VARHOLD_THREADS
              valueFrom:
                resourceFieldRef:
                  resource: requests.cpu
          resources:
            requests:
              cpu: "2"
          volumeMounts:
            - name: input
              mountPath: /input
              readOnly: true
            - name: key
              mountPath: /etc/varhold
              readOnly: true
      volumes:
        - name: input
          persistentVolumeClaim:
            claimName: varhold-input
            readOnly: true
        - name: key
          secret:
            secretName: varhold-key
            defaultMode: 288 # 0440
