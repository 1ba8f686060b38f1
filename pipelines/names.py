"""Names that the workflow and the commands agree on."""

TEMPLATE = "noisekit"
SERVICE_ACCOUNT = "noisekit-pods"
SWEEP_LABEL = "noisekit/sweep"
ORIGIN_ANNOTATION = "noisekit/origin"
SETTINGS_ANNOTATION = "noisekit/settings"
ARTIFACT_REPOSITORY = "noisekit"  # a key of the `artifact-repositories` ConfigMap
ACCESS_KEY = "AWS_ACCESS_KEY_ID"  # this and the next are keys of the credentials Secret
SECRET_KEY = "AWS_SECRET_ACCESS_KEY"
LOGS = "logs"  # in the store: LOGS/workflow/pod/
ARGOS_LOG = "main.log"  # there. Beside it is noisekit's own copy from each pod that has had the name.
LOG_VARIABLE = "NOISEKIT_LOG_FOLDER"
UID_VARIABLE = "NOISEKIT_POD_UID"
LAST_POD_VARIABLE = "NOISEKIT_LAST_POD"  # Argo's message for the step's previous pod
TIMINGS = "timings.json"  # beside the plan of an estimate
PROGRESS_TOTAL = 100  # Argo sums its pods' fractions, so each pod counts to the same total
