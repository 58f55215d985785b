# Two replicas of the proxy, and a nightly build of the index `products` that must pass a gate.
# They share one volume: the job writes models and rules to it, and each replica reads them within seconds.
# docs/deployment.md says what to change and how to start it.
apiVersion: v1
kind: ConfigMap
metadata:
  name: expander
data:
  EXPANDER_URL: https://elasticsearch:9200
  EXPANDER_CA_CERTS: /ca/ca.crt
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: expander-inputs
data:
  synonyms.txt: |
    sofa, couch
  queries.csv: |
    query,count
    leather sofa,120
    desk lamp,45
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: expander-models
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: expander
spec:
  replicas: 2
  selector:
    matchLabels: {app: expander}
  template:
    metadata:
      labels: {app: expander}
    spec:
      enableServiceLinks: false
      # Long enough for the pause below and a search of 25 seconds.
      terminationGracePeriodSeconds: 40
      securityContext: {runAsNonRoot: true, runAsUser: 1000}
      containers:
        - name: proxy
          image: expander:0.3.0
          args: [serve, --host, 0.0.0.0, --workers, "2"]
          envFrom:
            - configMapRef: {name: expander}
          env:
            - name: EXPANDER_OPERATOR_TOKEN
              valueFrom:
                secretKeyRef: {name: expander-operator, key: token}
          ports:
            - {name: http, containerPort: 9280}
          # A worker answers once it has loaded the models.
          startupProbe:
            httpGet: {path: /_expander/live, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /_expander/live, port: http}
            timeoutSeconds: 30
          readinessProbe:
            httpGet: {path: /_expander/health, port: http}
            timeoutSeconds: 10
          lifecycle:
            # Requests still arrive for a moment after a pod has left the service.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            requests: {cpu: "1", memory: 1Gi}
          securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: ca, mountPath: /ca, readOnly: true}
            - {name: copies, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: expander-models}
        - name: ca
          secret: {secretName: elasticsearch-ca}
        - name: copies
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: expander
spec:
  selector: {app: expander}
  ports:
    - {name: http, port: 9280, targetPort: http}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: expander-build
spec:
  schedule: 0 3 * * *
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A build retries the engine itself, and a failed gate would only fail again.
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: build
              image: expander:0.3.0
              command: [sh, -ec]
              args:
                - |
                  expander build --index products --stage
                  expander rules import /inputs/synonyms.txt --index products --replace
                  expander diff /inputs/queries.csv --index products --max-emptied 1 --max-churn 50
                  expander promote --index products
              envFrom:
                - configMapRef: {name: expander}
                - secretRef: {name: expander-builder}
              resources:
                requests: {cpu: "2", memory: 4Gi}
              securityContext: {allowPrivilegeEscalation: false}
              volumeMounts:
                - {name: models, mountPath: /models}
                - {name: ca, mountPath: /ca, readOnly: true}
                - {name: inputs, mountPath: /inputs, readOnly: true}
          volumes:
            - name: models
              persistentVolumeClaim: {claimName: expander-models}
            - name: ca
              secret: {secretName: elasticsearch-ca}
            - name: inputs
              configMap: {name: expander-inputs}
