# Set the image, the brokers, the table and the volumes' sizes, then: kubectl apply --filename zipperd.yml
apiVersion: v1
kind: ConfigMap
metadata:
  name: zipperd
data:
  zipperd.conf: |
    state_dir = "/var/lib/zipperd/state";
    output_dir = "/srv/warehouse/zipperd";
    backup = { dir = "/srv/warehouse/zipperd-backup"; };
    memory_mb = 512;
    http = { listen = "0.0.0.0:9464"; };
    kafka = { brokers = "kafka:9092"; };

    tables = ({
      name = "orders";
      topics = ["shop.trade.orders"];
      key = ["id"];
      columns = ({ name = "id"; type = "long"; }, { name = "status"; type = "string"; });
    });
---
# Query engines mount this too. It needs hard links and RENAME_EXCHANGE, which NFS lacks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: warehouse
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 200Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: zipperd
  labels: { app.kubernetes.io/name: zipperd }
spec:
  clusterIP: None
  # The metrics and the status page matter most while it is not ready.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: zipperd }
  ports:
    - { name: http, port: 9464, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: zipperd
spec:
  serviceName: zipperd
  # One process writes an output.
  replicas: 1
  # Under the default, a pod that a bad setting keeps unready blocks the update that would mend it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: zipperd }
  template:
    metadata:
      labels: { app.kubernetes.io/name: zipperd }
    spec:
      automountServiceAccountToken: false
      # SIGTERM flushes and backs up.
      terminationGracePeriodSeconds: 300
      securityContext:
        runAsNonRoot: true
        runAsUser: 946
        runAsGroup: 946
        fsGroup: 946
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: zipperd
          image: zipperd:0.2.0
          args: [run, -c, /etc/zipperd/zipperd.conf, --log-format, json]
          # For secrets, which the config reads as ${NAME}.
          envFrom:
            - secretRef: { name: zipperd, optional: true }
          ports:
            - { name: http, containerPort: 9464 }
          # The port opens once the state has recovered, which this gives ten minutes.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
          # Not /readyz: a restart does not bring Kafka back.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: "1", memory: 768Mi }
            limits: { memory: 768Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/zipperd, readOnly: true }
            - { name: state, mountPath: /var/lib/zipperd }
            - { name: warehouse, mountPath: /srv/warehouse }
      volumes:
        - name: config
          configMap: { name: zipperd }
        - name: warehouse
          persistentVolumeClaim: { claimName: warehouse }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 100Gi } }
