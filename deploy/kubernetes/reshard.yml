# Runs `zipperd reshard` once, with the config of cluster.yml. Set the image, and then:
#   kubectl scale statefulset zipperd --replicas 0
#   kubectl wait pod --selector app.kubernetes.io/name=zipperd --for delete --timeout 15m
#   kubectl edit configmap zipperd         # make the same change in cluster.yml
#   kubectl create --filename reshard.yml
#   kubectl logs job/zipperd-reshard --follow --pod-running-timeout 5m
# Once `kubectl get job zipperd-reshard` shows it complete:
#   kubectl delete job zipperd-reshard
#   kubectl scale statefulset zipperd --replicas 3
apiVersion: batch/v1
kind: Job
metadata:
  name: zipperd-reshard
spec:
  # A failure loses nothing. Mend what the log names, delete the job and create it again.
  backoffLimit: 0
  template:
    metadata:
      # Not the nodes' label, which the Service and the disruption budget select.
      labels: { app.kubernetes.io/name: zipperd-reshard }
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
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
          args: [reshard, -c, /etc/zipperd/zipperd.conf, --log-format, json]
          envFrom:
            - secretRef: { name: zipperd, optional: true }
          resources:
            requests: { cpu: "1", memory: 1536Mi }
            limits: { memory: 1536Mi }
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
        # The first pod's, which is where a single machine's state is, or is to be. It needs room for the whole state
        # twice: the old shards and the new.
        - name: state
          persistentVolumeClaim: { claimName: state-zipperd-0 }
