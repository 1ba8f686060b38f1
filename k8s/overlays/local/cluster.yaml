# A cluster on your own machine, as `make cluster-up` makes it: no GPU, and an S3 server of its own.
namespace: noisekit
image: localhost/noisekit
bucket: noisekit
endpoint: http://s3.noisekit.svc:9000
client_endpoint: http://127.0.0.1:9000
credentials_secret: noisekit-s3
gpus: none
cpu: 1
memory: 3Gi
cpu_step_memory: 2Gi
parallelism: 3
