"""One namespace of a cluster, through the Kubernetes API and the user's kubeconfig."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from typing import Any

import urllib3
from kubernetes import client, config

from noisekit import typed_yaml
from noisekit.errors import InputError, NoisekitError
from noisekit.pipelines import names
from noisekit.pipelines.settings import DEFAULT_NAMESPACE, Settings

TIMEOUT = 30  # seconds
GLANCE_TIMEOUT = 3

Object = dict[str, Any]


class NoClusterError(InputError):
    """There is no kubeconfig to use."""


class Cluster:
    """The namespace is the one given, else $NOISEKIT_NAMESPACE, else the context's, else `noisekit`.

    One that is not `patient` gives up at once on a cluster that does not answer.
    """

    def __init__(self, namespace: str | None = None, context: str | None = None, *, patient: bool = True) -> None:
        self.timeout = TIMEOUT if patient else GLANCE_TIMEOUT
        configuration = client.Configuration()
        if not patient:
            configuration.retries = 0
        path = os.environ.get("KUBECONFIG")
        try:
            config.load_kube_config(path, context, configuration)
            contexts, current = config.list_kube_config_contexts(path)
        except config.ConfigException as error:
            raise NoClusterError(
                f"There is no usable kubeconfig ({error}). Set KUBECONFIG, or `make cluster-up`."
            ) from None
        chosen = next((entry for entry in contexts if entry["name"] == context), current)
        self.context: str = chosen["name"]
        self.namespace: str = (
            namespace or os.environ.get("NOISEKIT_NAMESPACE") or chosen["context"].get("namespace") or DEFAULT_NAMESPACE
        )
        connection = client.ApiClient(configuration)
        self._core: Any = client.CoreV1Api(connection)
        self._custom = client.CustomObjectsApi(connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except client.ApiException as error:
            raise self._explanation(error) from None
        except urllib3.exceptions.HTTPError as error:
            raise NoisekitError(f"Cannot reach the cluster {self.context}: {getattr(error, 'reason', error)}") from None

    def _explanation(self, error: client.ApiException) -> Exception:
        """A KeyError for what is not there, since only the caller knows what that means."""
        try:
            message = json.loads(error.body or "")["message"]
        except ValueError, KeyError:
            message = error.reason
        if error.status == HTTPStatus.NOT_FOUND:
            return KeyError(message)
        if error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            return InputError(f"{self.context} refused: {message}. Log in, or ask for the role noisekit-user.")
        if error.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY):
            return InputError(f"{self.context}: {message}")
        return NoisekitError(f"{self.context}: {message}")

    def _argo(self, verb: str, plural: str, *arguments: Any, **options: Any) -> Object:
        call = getattr(self._custom, f"{verb}_namespaced_custom_object")
        with self._explained():
            return call(
                "argoproj.io", "v1alpha1", self.namespace, plural, *arguments, **options, _request_timeout=self.timeout
            )

    def _items(self, call: Any, *arguments: str, **options: str) -> list[Object]:
        with self._explained():
            response = call(*arguments, **options, _preload_content=False, _request_timeout=self.timeout)
            return json.loads(response.data)["items"]

    @cached_property
    def settings(self) -> Settings:
        """Those that the template was deployed with."""
        try:
            template = self._argo("get", "workflowtemplates", names.TEMPLATE)
            document = json.loads(template["metadata"]["annotations"][names.SETTINGS_ANNOTATION])
        except KeyError:
            raise self._not_deployed() from None
        return typed_yaml.validate(Settings, document, "The deployed template, which may be of another version")

    def _not_deployed(self) -> InputError:
        return InputError(
            f"The namespace {self.namespace!r} of {self.context} has no noisekit WorkflowTemplate. "
            "Install Argo Workflows and run `make deploy`, or choose another with --namespace."
        )

    def create_workflow(self, manifest: Object) -> Object:
        return self._argo("create", "workflows", manifest)

    def workflow(self, name: str) -> Object:
        try:
            return self._argo("get", "workflows", name)
        except KeyError:
            raise InputError(f"There is no workflow {name} in {self.namespace}. It may have been deleted.") from None

    def terminate(self, workflow: str) -> None:
        """Unlike `Stop`, this also ends a workflow that waits for its mutex."""
        with suppress(KeyError):
            patch = {"spec": {"shutdown": "Terminate"}}
            self._argo("patch", "workflows", workflow, patch)

    def workflows(self) -> list[Object]:
        """Newest first."""
        try:
            workflows = self._argo("list", "workflows")["items"]
        except KeyError:
            raise self._not_deployed() from None
        return sorted(workflows, key=lambda workflow: workflow["metadata"]["creationTimestamp"], reverse=True)

    def cron_workflows(self, selector: str) -> list[Object]:
        try:
            return self._argo("list", "cronworkflows", label_selector=selector)["items"]
        except KeyError:
            raise self._not_deployed() from None

    def cron_workflow(self, name: str) -> Object | None:
        try:
            return self._argo("get", "cronworkflows", name)
        except KeyError:
            return None

    def put_cron_workflow(self, manifest: Object) -> None:
        name = manifest["metadata"]["name"]
        old = self.cron_workflow(name)
        if not old:
            self._argo("create", "cronworkflows", manifest)
            return
        _require_ours(old)
        annotations = old["metadata"].get("annotations", {}) | manifest["metadata"].get("annotations", {})
        metadata = old["metadata"] | {"annotations": annotations}
        self._argo("replace", "cronworkflows", name, old | {"metadata": metadata, "spec": manifest["spec"]})

    def delete_cron_workflow(self, name: str) -> None:
        """Its workflows stay, so a rerun that is under way finishes."""
        self._argo("delete", "cronworkflows", name, propagation_policy="Orphan")

    def pods(self, workflow: str) -> list[Object]:
        selector = f"workflows.argoproj.io/workflow={workflow}"
        return self._items(self._core.list_namespaced_pod, self.namespace, label_selector=selector)

    def delete_pod(self, name: str) -> None:
        with suppress(KeyError), self._explained():
            self._core.delete_namespaced_pod(name, self.namespace, _preload_content=False, _request_timeout=TIMEOUT)

    def nodes(self) -> list[Object] | None:
        """None for a user who may not list them."""
        try:
            return self._items(self._core.list_node)
        except InputError:
            return None

    def log(self, pod: str, *, follow: bool) -> Iterator[str]:
        with self._explained():
            response = self._core.read_namespaced_pod_log(
                pod,
                self.namespace,
                container="main",
                follow=follow,
                _preload_content=False,
                _request_timeout=None if follow else TIMEOUT,
            )
            for line in response:
                yield line.decode(errors="replace").rstrip("\n")


def _require_ours(cron: Object) -> None:
    if names.SWEEP_LABEL not in cron["metadata"].get("labels", {}):
        raise InputError(f"The CronWorkflow {cron['metadata']['name']} is not noisekit's. Give the sweep another name.")
