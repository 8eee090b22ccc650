# One job on a cluster of its own, which KubeRay removes ten minutes after the job ends.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: distgnn-shared
spec:
  accessModes: [ReadWriteMany]
  storageClassName: YOUR_STORAGE_CLASS
  resources:
    requests: {storage: 100Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: distgnn
spec:
  # This passes through more than one shell, so keep spaces and quotes out of the values.
  entrypoint: >-
    distgnn train ogbn-arxiv-lrga
    cluster.address=auto cluster.device=cuda cluster.workers=[2,4] cluster.wait=600
    cache_dir=/shared/cache run_dir=/shared/runs/ogbn-arxiv-lrga
  # Ray's own three seconds are too few for a stopped job to save its checkpoint.
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "120"
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    # KubeRay starts the job only once all of `replicas` run. So that is the fewest workers, and the
    # autoscaler adds the rest, for which the job waits `cluster.wait` seconds at most.
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      enableIngress: false
      rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          # The head runs the driver, so it stays off spot machines, as each provider labels them.
          affinity:
            nodeAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                nodeSelectorTerms:
                  - matchExpressions:
                      - {key: cloud.google.com/gke-spot, operator: NotIn, values: ["true"]}
                      - {key: eks.amazonaws.com/capacityType, operator: NotIn, values: [SPOT]}
                      - {key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}
                      - {key: kubernetes.azure.com/scalesetpriority, operator: NotIn, values: [spot]}
          securityContext: {runAsNonRoot: true, fsGroup: 1000}
          containers:
            - name: head
              image: YOUR_IMAGE
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts: [{name: shared, mountPath: /shared}]
          volumes:
            - name: shared
              persistentVolumeClaim: {claimName: distgnn-shared}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            securityContext: {runAsNonRoot: true, fsGroup: 1000}
            containers:
              - name: worker
                image: YOUR_IMAGE
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
                volumeMounts: [{name: shared, mountPath: /shared}]
            volumes:
              - name: shared
                persistentVolumeClaim: {claimName: distgnn-shared}
