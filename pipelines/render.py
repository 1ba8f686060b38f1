"""An overlay's `cluster.yaml` as the kustomize component that applies it."""

from pathlib import Path
from urllib.parse import urlsplit

import yaml

from noisekit.pipelines import names
from noisekit.pipelines.containers import LOG_FOLDER, Manifest
from noisekit.pipelines.settings import Settings
from noisekit.pipelines.workflow import cron_workflow, workflow_template

HEADER = "# Generated from ../cluster.yaml by `make render`. Do not edit.\n"


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, style="|" if "\n" in data else None)


_Dumper.add_representer(str, _Dumper.represent_str)


def is_rendered(path: Path) -> bool:
    return path.read_bytes().startswith(HEADER.strip().encode())


def to_yaml(manifest: Manifest) -> str:
    return yaml.dump(manifest, Dumper=_Dumper, sort_keys=False, width=1000)


def _artifact_repository(settings: Settings) -> Manifest:
    server = urlsplit(settings.endpoint or "https://s3.amazonaws.com")
    s3: Manifest = {
        "bucket": settings.bucket,
        "endpoint": server.netloc,
        "region": settings.region,
        "insecure": server.scheme == "http",
        "keyFormat": settings.key(LOG_FOLDER),
    }
    if secret := settings.credentials_secret:
        s3["accessKeySecret"] = {"name": secret, "key": names.ACCESS_KEY}
        s3["secretKeySecret"] = {"name": secret, "key": names.SECRET_KEY}
    else:
        s3["useSDKCreds"] = True
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "artifact-repositories"},
        "data": {names.ARTIFACT_REPOSITORY: to_yaml({"s3": s3})},
    }


def render(settings: Settings) -> dict[str, str]:
    """The component's files, by name. The CronWorkflow is an example, and is not part of the component."""
    component = {
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "namespace": settings.namespace,
        "resources": ["workflow-template.yaml"],
        "patches": [{"path": "artifact-repositories.yaml"}],
    }
    example = cron_workflow(name="demo", slug="demo", sweep="demo", cron="0 2 * * 6", timezone="UTC", max_seeds=5)
    manifests = {
        "kustomization.yaml": component,
        "workflow-template.yaml": workflow_template(settings),
        "artifact-repositories.yaml": _artifact_repository(settings),
        "cron-workflow.example.yaml": example,
    }
    return {name: HEADER + to_yaml(manifest) for name, manifest in manifests.items()}
