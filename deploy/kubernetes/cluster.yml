# Three nodes, in place of zipperd.yml. They share only Kafka and a bucket.
# Set the image, the brokers, the bucket, the table and the volumes' class and size, then:
#   kubectl create secret generic zipperd --from-env-file aws.env    # AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY
#   kubectl apply --filename cluster.yml
# To change the tables, apply the edited file, wait until the pods have it, and run:
#   kubectl exec zipperd-0 -- zipperd reload -c /etc/zipperd/zipperd.conf
# A change to the number of shards needs reshard.yml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: zipperd
data:
  zipperd.conf: |
    state_dir = "/var/lib/zipperd/state";
    output_dir = "s3://lake/zipperd";
    backup = { dir = "s3://lake/zipperd-backup"; };
    s3 = { region = "us-east-1"; };
    cluster = { shards = 8; };
    memory_mb = 512; # of each node
    http = { listen = "0.0.0.0:9464"; };
    kafka = { brokers = "kafka:9092"; };

    tables = ({
      name = "orders";
      topics = ["shop.trade.orders"];
      key = ["id"];
      columns = ({ name = "id"; type = "long"; }, { name = "status"; type = "string"; });
    });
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
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zipperd
spec:
  maxUnavailable: 1
  # No node is ready while Kafka is away, which must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: zipperd }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: zipperd
spec:
  serviceName: zipperd
  # Change this at any time. A node beyond the number of shards holds none.
  replicas: 3
  # Under the default, a pod that a bad setting keeps unready blocks the update that would mend it.
  podManagementPolicy: Parallel
  updateStrategy: { type: RollingUpdate }
  # A node is ready before it has restored its shards. This gives it time to, before the next one stops.
  minReadySeconds: 60
  selector:
    matchLabels: { app.kubernetes.io/name: zipperd }
  template:
    metadata:
      labels: { app.kubernetes.io/name: zipperd }
    spec:
      automountServiceAccountToken: false
      # SIGTERM flushes, backs up and hands over the node's shards, which may be all of them.
      terminationGracePeriodSeconds: 600
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: zipperd }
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
          # The port opens before any shard does, so a long restore does not count against this.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 24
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
      volumes:
        - name: config
          configMap: { name: zipperd }
  # Choose a fast class that is not shared, with room for all shards. A node that loses its volume restores backups.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 100Gi } }
