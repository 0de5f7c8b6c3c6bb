# Three nodes, in place of zipperd.yml. Set the image, the brokers, the table and the volumes' classes and sizes, then:
#   kubectl apply --filename cluster.yml
# A later change to the shards or the tables needs reshard.yml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: zipperd
data:
  zipperd.conf: |
    state_dir = "/var/lib/zipperd/state";
    output_dir = "/srv/warehouse/zipperd";
    backup = { dir = "/srv/warehouse/zipperd-backup"; };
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
# All nodes and the query engines mount this. It needs hard links, atomic link and rename, flock and fsync, and must cache
# neither listings nor missing names. NFS is untested; its class or volume would need
#   mountOptions: [hard, lookupcache=none, acdirmin=0, acdirmax=0]
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: warehouse
spec:
  accessModes: [ReadWriteMany]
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
      # Nodes replace each other's files, so all are one user.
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
            - { name: warehouse, mountPath: /srv/warehouse }
      volumes:
        - name: config
          configMap: { name: zipperd }
        - name: warehouse
          persistentVolumeClaim: { claimName: warehouse }
  # Choose a fast class that is not shared, with room for all shards. A node that loses its volume restores backups.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 100Gi } }
