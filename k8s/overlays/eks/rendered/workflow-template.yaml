# Generated from ../cluster.yaml by `make render`. Do not edit.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    noisekit/settings: '{"image":"111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0","architecture":"amd64","bucket":"amzn-s3-demo-bucket","node_selector":{"karpenter.sh/nodepool":["noisekit-gpu"],"karpenter.k8s.aws/instance-gpu-name":["l4","a10g","l40s"]},"cpu":6,"memory":"24Gi","cpu_step_node_selector":{"karpenter.sh/nodepool":["noisekit-cpu"]},"precision":"bf16"}'
  name: noisekit
spec:
  archiveLogs: true
  arguments:
    parameters:
    - description: A built-in sweep, or a key that `noisekit submit` stored.
      name: sweep
      value: demo
    - description: 'Above 0: add one seed, up to this many.'
      name: max-seeds
      value: '0'
  artifactRepositoryRef:
    key: noisekit
  entrypoint: sweep
  parallelism: 16
  podSpecPatch: '{"terminationGracePeriodSeconds": 110, "initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}}, "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}}, "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: noisekit-pods
  synchronization:
    mutexes:
    - name: 'noisekit-{{=join(filter(split(workflow.parameters.sweep, ''/''), # not in [''sweeps'', ''requests''] && !(# endsWith ''.json'')), ''-'')}}'
  templates:
  - dag:
      tasks:
      - name: plan
        template: plan
      - arguments:
          parameters:
          - name: label
            value: '{{item}}'
          - name: plan
            value: '{{tasks.plan.outputs.parameters.plan}}'
          - name: storage
            value: '{{tasks.plan.outputs.parameters.storage}}'
        depends: plan.Succeeded
        name: prepare
        template: run
        withParam: '{{tasks.plan.outputs.parameters.prepare}}'
      - arguments:
          parameters:
          - name: label
            value: '{{item}}'
          - name: plan
            value: '{{tasks.plan.outputs.parameters.plan}}'
          - name: storage
            value: '{{tasks.plan.outputs.parameters.storage}}'
        depends: plan.Succeeded && (prepare.Succeeded || prepare.Skipped || prepare.Failed || prepare.Errored)
        name: run
        template: run
        withParam: '{{tasks.plan.outputs.parameters.runs}}'
      - arguments:
          parameters:
          - name: plan
            value: '{{tasks.plan.outputs.parameters.plan}}'
        depends: plan.Succeeded && (run.Succeeded || run.Skipped || run.Failed || run.Errored)
        name: aggregate
        template: aggregate
    name: sweep
  - affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - noisekit-cpu
    container:
      args:
      - plan
      - --outputs
      - /tmp/outputs
      - --precision
      - bf16
      - --max-seeds
      - '{{workflow.parameters.max-seeds}}'
      - --runs-per-gpu
      - '1'
      - --
      - '{{workflow.parameters.sweep}}'
      command:
      - noisekit
      - step
      env:
      - name: NOISEKIT_STORE
        value: s3://amzn-s3-demo-bucket
      - name: AWS_DEFAULT_REGION
        value: us-east-1
      - name: HOME
        value: /tmp
      - name: OMP_NUM_THREADS
        value: '2'
      - name: MKL_NUM_THREADS
        value: '2'
      - name: OPENBLAS_NUM_THREADS
        value: '2'
      - name: RAYON_NUM_THREADS
        value: '2'
      - name: NOISEKIT_LOG_FOLDER
        value: logs/{{workflow.name}}/{{pod.name}}
      - name: NOISEKIT_LAST_POD
        value: '{{lastRetry.message}}'
      - name: NOISEKIT_POD_UID
        valueFrom:
          fieldRef:
            fieldPath: metadata.uid
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
        requests:
          cpu: 500m
          memory: 4Gi
          ephemeral-storage: 3Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    name: plan
    outputs:
      parameters:
      - name: outcome
        valueFrom:
          default: ''
          path: /tmp/outputs/outcome
      - name: plan
        valueFrom:
          default: ''
          path: /tmp/outputs/plan
      - name: prepare
        valueFrom:
          default: '[]'
          path: /tmp/outputs/prepare
      - name: runs
        valueFrom:
          default: '[]'
          path: /tmp/outputs/runs
      - name: storage
        valueFrom:
          default: 1Gi
          path: /tmp/outputs/storage
    retryStrategy:
      backoff:
        cap: 300s
        duration: 20s
        factor: '2'
      expression: lastRetry.exitCode not in ["2", "3", "4"] && (lastRetry.message contains "noisekit had started" || lastRetry.exitCode in ["75", "137", "143"] || lastRetry.message matches "pod deleted|node shutdown" || (asInt(retries) + 1) % 5 != 0)
      limit: '3'
      retryPolicy: Always
  - affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - noisekit-gpu
            - key: karpenter.k8s.aws/instance-gpu-name
              operator: In
              values:
              - l4
              - a10g
              - l40s
    container:
      args:
      - execute
      - --outputs
      - /tmp/outputs
      - '{{inputs.parameters.plan}}'
      - '{{inputs.parameters.label}}'
      - --job
      - '{{workflow.uid}}'
      - --retries
      - '{{retries}}'
      - --threads
      - '6'
      - --needs-gpu
      command:
      - noisekit
      - step
      env:
      - name: NOISEKIT_STORE
        value: s3://amzn-s3-demo-bucket
      - name: AWS_DEFAULT_REGION
        value: us-east-1
      - name: HOME
        value: /tmp
      - name: OMP_NUM_THREADS
        value: '6'
      - name: MKL_NUM_THREADS
        value: '6'
      - name: OPENBLAS_NUM_THREADS
        value: '6'
      - name: RAYON_NUM_THREADS
        value: '6'
      - name: NOISEKIT_LOG_FOLDER
        value: logs/{{workflow.name}}/{{pod.name}}
      - name: NOISEKIT_LAST_POD
        value: '{{lastRetry.message}}'
      - name: NOISEKIT_POD_UID
        valueFrom:
          fieldRef:
            fieldPath: metadata.uid
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
          nvidia.com/gpu: '1'
        requests:
          cpu: '6'
          memory: 24Gi
          nvidia.com/gpu: '1'
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: label
      - name: plan
      - name: storage
    metadata:
      annotations:
        workflows.argoproj.io/progress: 0/100
    name: run
    outputs:
      parameters:
      - name: outcome
        valueFrom:
          default: ''
          path: /tmp/outputs/outcome
      - name: box-ap
        valueFrom:
          default: none
          path: /tmp/outputs/box-ap
      - name: mask-ap
        valueFrom:
          default: none
          path: /tmp/outputs/mask-ap
    podSpecPatch: '{"containers": [{"name": "main", "resources": {"requests": {"ephemeral-storage": "{{inputs.parameters.storage}}"}}}]}'
    retryStrategy:
      backoff:
        cap: 300s
        duration: 20s
        factor: '2'
      expression: lastRetry.exitCode not in ["2", "3", "4"] && (lastRetry.message contains "noisekit had started" || lastRetry.exitCode in ["75", "137", "143"] || lastRetry.message matches "pod deleted|node shutdown" || (asInt(retries) + 1) % 5 != 0)
      limit: '500'
      retryPolicy: Always
    tolerations:
    - effect: NoSchedule
      key: nvidia.com/gpu
      operator: Exists
    annotations:
      workflows.argoproj.io/display-name: '{{inputs.parameters.label}}'
  - affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - noisekit-cpu
    container:
      args:
      - aggregate
      - --outputs
      - /tmp/outputs
      - '{{inputs.parameters.plan}}'
      command:
      - noisekit
      - step
      env:
      - name: NOISEKIT_STORE
        value: s3://amzn-s3-demo-bucket
      - name: AWS_DEFAULT_REGION
        value: us-east-1
      - name: HOME
        value: /tmp
      - name: OMP_NUM_THREADS
        value: '2'
      - name: MKL_NUM_THREADS
        value: '2'
      - name: OPENBLAS_NUM_THREADS
        value: '2'
      - name: RAYON_NUM_THREADS
        value: '2'
      - name: NOISEKIT_LOG_FOLDER
        value: logs/{{workflow.name}}/{{pod.name}}
      - name: NOISEKIT_LAST_POD
        value: '{{lastRetry.message}}'
      - name: NOISEKIT_POD_UID
        valueFrom:
          fieldRef:
            fieldPath: metadata.uid
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
        requests:
          cpu: 500m
          memory: 4Gi
          ephemeral-storage: 3Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: plan
    name: aggregate
    outputs:
      artifacts:
      - archive:
          none: {}
        name: report
        optional: true
        path: /tmp/outputs/report
        s3:
          key: reports/{{workflow.name}}/
      parameters:
      - name: outcome
        valueFrom:
          default: ''
          path: /tmp/outputs/outcome
    retryStrategy:
      backoff:
        cap: 300s
        duration: 20s
        factor: '2'
      expression: lastRetry.exitCode not in ["2", "3", "4"] && (lastRetry.message contains "noisekit had started" || lastRetry.exitCode in ["75", "137", "143"] || lastRetry.message matches "pod deleted|node shutdown" || (asInt(retries) + 1) % 5 != 0)
      limit: '3'
      retryPolicy: Always
  - affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - noisekit-cpu
    container:
      args:
      - data
      - --outputs
      - /tmp/outputs
      - --
      - '{{inputs.parameters.request}}'
      command:
      - noisekit
      - step
      env:
      - name: NOISEKIT_STORE
        value: s3://amzn-s3-demo-bucket
      - name: AWS_DEFAULT_REGION
        value: us-east-1
      - name: HOME
        value: /tmp
      - name: OMP_NUM_THREADS
        value: '2'
      - name: MKL_NUM_THREADS
        value: '2'
      - name: OPENBLAS_NUM_THREADS
        value: '2'
      - name: RAYON_NUM_THREADS
        value: '2'
      - name: NOISEKIT_LOG_FOLDER
        value: logs/{{workflow.name}}/{{pod.name}}
      - name: NOISEKIT_LAST_POD
        value: '{{lastRetry.message}}'
      - name: NOISEKIT_POD_UID
        valueFrom:
          fieldRef:
            fieldPath: metadata.uid
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
        requests:
          cpu: 500m
          memory: 4Gi
          ephemeral-storage: 16Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: request
    name: data
    outputs:
      parameters:
      - name: outcome
        valueFrom:
          default: ''
          path: /tmp/outputs/outcome
    retryStrategy:
      backoff:
        cap: 300s
        duration: 20s
        factor: '2'
      expression: lastRetry.exitCode not in ["2", "3", "4"] && (lastRetry.message contains "noisekit had started" || lastRetry.exitCode in ["75", "137", "143"] || lastRetry.message matches "pod deleted|node shutdown" || (asInt(retries) + 1) % 5 != 0)
      limit: '3'
      retryPolicy: Always
  - dag:
      tasks:
      - arguments:
          parameters:
          - name: request
            value: '{{inputs.parameters.request}}'
          - name: folder
            value: '{{inputs.parameters.folder}}'
        name: trial
        template: trial
      - arguments:
          parameters:
          - name: plan
            value: '{{tasks.trial.outputs.parameters.plan}}'
          - name: storage
            value: '{{tasks.trial.outputs.parameters.storage}}'
        depends: trial.Succeeded
        name: rehearse
        template: rehearse
    inputs:
      parameters:
      - name: request
      - name: folder
    name: estimate
  - affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - noisekit-cpu
    container:
      args:
      - trial
      - --outputs
      - /tmp/outputs
      - --precision
      - bf16
      - --
      - '{{inputs.parameters.request}}'
      - '{{inputs.parameters.folder}}'
      command:
      - noisekit
      - step
      env:
      - name: NOISEKIT_STORE
        value: s3://amzn-s3-demo-bucket
      - name: AWS_DEFAULT_REGION
        value: us-east-1
      - name: HOME
        value: /tmp
      - name: OMP_NUM_THREADS
        value: '2'
      - name: MKL_NUM_THREADS
        value: '2'
      - name: OPENBLAS_NUM_THREADS
        value: '2'
      - name: RAYON_NUM_THREADS
        value: '2'
      - name: NOISEKIT_LOG_FOLDER
        value: logs/{{workflow.name}}/{{pod.name}}
      - name: NOISEKIT_LAST_POD
        value: '{{lastRetry.message}}'
      - name: NOISEKIT_POD_UID
        valueFrom:
          fieldRef:
            fieldPath: metadata.uid
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
        requests:
          cpu: 500m
          memory: 4Gi
          ephemeral-storage: 3Gi
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: request
      - name: folder
    name: trial
    outputs:
      parameters:
      - name: outcome
        valueFrom:
          default: ''
          path: /tmp/outputs/outcome
      - name: plan
        valueFrom:
          default: ''
          path: /tmp/outputs/plan
      - name: prepare
        valueFrom:
          default: '[]'
          path: /tmp/outputs/prepare
      - name: runs
        valueFrom:
          default: '[]'
          path: /tmp/outputs/runs
      - name: storage
        valueFrom:
          default: 1Gi
          path: /tmp/outputs/storage
    retryStrategy:
      backoff:
        cap: 300s
        duration: 20s
        factor: '2'
      expression: lastRetry.exitCode not in ["2", "3", "4"] && (lastRetry.message contains "noisekit had started" || lastRetry.exitCode in ["75", "137", "143"] || lastRetry.message matches "pod deleted|node shutdown" || (asInt(retries) + 1) % 5 != 0)
      limit: '0'
      retryPolicy: Always
  - affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
          - matchExpressions:
            - key: kubernetes.io/arch
              operator: In
              values:
              - amd64
            - key: karpenter.sh/nodepool
              operator: In
              values:
              - noisekit-gpu
            - key: karpenter.k8s.aws/instance-gpu-name
              operator: In
              values:
              - l4
              - a10g
              - l40s
    container:
      args:
      - rehearse
      - --outputs
      - /tmp/outputs
      - '{{inputs.parameters.plan}}'
      - --runs-per-gpu
      - '1'
      - --threads
      - '6'
      - --needs-gpu
      command:
      - noisekit
      - step
      env:
      - name: NOISEKIT_STORE
        value: s3://amzn-s3-demo-bucket
      - name: AWS_DEFAULT_REGION
        value: us-east-1
      - name: HOME
        value: /tmp
      - name: OMP_NUM_THREADS
        value: '6'
      - name: MKL_NUM_THREADS
        value: '6'
      - name: OPENBLAS_NUM_THREADS
        value: '6'
      - name: RAYON_NUM_THREADS
        value: '6'
      - name: NOISEKIT_LOG_FOLDER
        value: logs/{{workflow.name}}/{{pod.name}}
      - name: NOISEKIT_LAST_POD
        value: '{{lastRetry.message}}'
      - name: NOISEKIT_POD_UID
        valueFrom:
          fieldRef:
            fieldPath: metadata.uid
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
          nvidia.com/gpu: '1'
        requests:
          cpu: '6'
          memory: 24Gi
          nvidia.com/gpu: '1'
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
          - ALL
        readOnlyRootFilesystem: true
      volumeMounts:
      - mountPath: /tmp
        name: scratch
      - mountPath: /dev/shm
        name: shm
    inputs:
      parameters:
      - name: plan
      - name: storage
    name: rehearse
    outputs:
      parameters:
      - name: outcome
        valueFrom:
          default: ''
          path: /tmp/outputs/outcome
    podSpecPatch: '{"containers": [{"name": "main", "resources": {"requests": {"ephemeral-storage": "{{inputs.parameters.storage}}"}}}]}'
    retryStrategy:
      backoff:
        cap: 300s
        duration: 20s
        factor: '2'
      expression: lastRetry.exitCode not in ["2", "3", "4"] && (lastRetry.message contains "noisekit had started" || lastRetry.exitCode in ["75", "137", "143"] || lastRetry.message matches "pod deleted|node shutdown" || (asInt(retries) + 1) % 5 != 0)
      limit: '0'
      retryPolicy: Always
    tolerations:
    - effect: NoSchedule
      key: nvidia.com/gpu
      operator: Exists
  volumes:
  - emptyDir: {}
    name: scratch
  - emptyDir:
      medium: Memory
    name: shm
