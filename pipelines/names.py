"""Names that the workflow and the commands agree on."""

TEMPLATE = "noisekit"
SERVICE_ACCOUNT = "noisekit-pods"
SWEEP_LABEL = "noisekit/sweep"
ORIGIN_ANNOTATION = "noisekit/origin"
SETTINGS_ANNOTATION = "noisekit/settings"
ARTIFACT_REPOSITORY = "noisekit"  # a key of the `artifact-repositories` ConfigMap
ACCESS_KEY, SECRET_KEY = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"  # in the credentials Secret
PROGRESS_TOTAL = 100  # Argo sums its pods' fractions, so each pod counts to the same total
