# Generated from ../cluster.yaml by `make render`. Do not edit.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  annotations:
    noisekit/settings: '{"image":"111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0","bucket":"amzn-s3-demo-bucket","cpu":6,"memory":"24Gi","precision":"bf16"}'
  name: noisekit
spec:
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
  podSpecPatch: '{"terminationGracePeriodSeconds": 110, "initContainers": [{"name": "init", "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}}}], "containers": [{"name": "wait", "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}}}]}'
  securityContext:
    fsGroup: 10001
    runAsGroup: 10001
    runAsNonRoot: true
    runAsUser: 10001
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: noisekit-pods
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
  - container:
      args:
      - plan
      - --outputs
      - /tmp/outputs
      - --precision
      - bf16
      - --max-seeds
      - '{{workflow.parameters.max-seeds}}'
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
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
        requests:
          cpu: 500m
          memory: 2Gi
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
        duration: 20s
      expression: lastRetry.exitCode not in ["2", "3", "4"]
      limit: '3'
      retryPolicy: Always
  - container:
      args:
      - execute
      - --outputs
      - /tmp/outputs
      - '{{inputs.parameters.plan}}'
      - '{{inputs.parameters.label}}'
      - --threads
      - '6'
      - --checkpoint-seconds
      - '600'
      - --job
      - '{{workflow.uid}}'
      - --retries
      - '{{retries}}'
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
        duration: 20s
      expression: lastRetry.exitCode not in ["2", "3", "4"]
      limit: '500'
      retryPolicy: Always
    tolerations:
    - effect: NoSchedule
      key: nvidia.com/gpu
      operator: Exists
    annotations:
      workflows.argoproj.io/display-name: '{{inputs.parameters.label}}'
  - container:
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
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
        requests:
          cpu: 500m
          memory: 2Gi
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
        duration: 20s
      expression: lastRetry.exitCode not in ["2", "3", "4"]
      limit: '3'
      retryPolicy: Always
  - container:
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
      image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/noisekit:0.1.0
      resources:
        limits:
          memory: 24Gi
        requests:
          cpu: 500m
          memory: 2Gi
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
      - name: storage
    name: data
    outputs:
      parameters:
      - name: outcome
        valueFrom:
          default: ''
          path: /tmp/outputs/outcome
    podSpecPatch: '{"containers": [{"name": "main", "resources": {"requests": {"ephemeral-storage": "{{inputs.parameters.storage}}"}}}]}'
    retryStrategy:
      backoff:
        duration: 20s
      expression: lastRetry.exitCode not in ["2", "3", "4"]
      limit: '3'
      retryPolicy: Always
  volumes:
  - emptyDir: {}
    name: scratch
  - emptyDir:
      medium: Memory
    name: shm
