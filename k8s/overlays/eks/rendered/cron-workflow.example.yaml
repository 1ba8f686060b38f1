# Generated from ../cluster.yaml by `make render`. Do not edit.
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  labels:
    noisekit/sweep: demo
  name: demo
spec:
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 5
  schedules:
  - 0 2 * * 6
  startingDeadlineSeconds: 600
  successfulJobsHistoryLimit: 5
  timezone: UTC
  workflowSpec:
    arguments:
      parameters:
      - name: sweep
        value: demo
      - name: max-seeds
        value: '5'
    workflowTemplateRef:
      name: noisekit
  workflowMetadata:
    labels:
      noisekit/sweep: demo
