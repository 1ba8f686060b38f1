"""Names that the workflow and the commands agree on."""

TEMPLATE = "noisekit"
SERVICE_ACCOUNT = "noisekit-pods"
SWEEP_LABEL = "noisekit/sweep"
ORIGIN_ANNOTATION = "noisekit/origin"
SETTINGS_ANNOTATION = "noisekit/settings"
ARTIFACT_REPOSITORY = "noisekit"  # a key of the `artifact-repositories` ConfigMap
ACCESS_KEY = "AWS_ACCESS_KEY_ID"  # this and the next are keys of the credentials Secret
SECRET_KEY = "AWS_SECRET_ACCESS_KEY"
PROJECT_CHARACTERS = 6  # of a project's id, in a name that must differ between projects
PROGRESS_TOTAL = 100  # Argo sums its pods' fractions, so each pod counts to the same total
