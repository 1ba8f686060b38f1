"""A cluster's settings: an overlay's `cluster.yaml`. The deployed template carries them to every user."""

from collections.abc import Iterable
from pathlib import Path
from platform import machine
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, field_validator, model_validator

from noisekit import typed_yaml
from noisekit.storage.store import Store, open_store
from noisekit.trainers import MOST_RUNS_TOGETHER, Precision
from noisekit.typed_fields import Distinct, Listed

DEFAULT_NAMESPACE = "noisekit"

Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$")]
Url = Annotated[str, Field(pattern=r"^https?://[^\s@{}]+$")]  # no `user:password@`
Memory = Annotated[str, Field(pattern=r"^\d+(\.\d+)?[MG]i?$")]
Values = Annotated[tuple[str, ...], Listed, Distinct]
NodeSelector = dict[str, Values]  # for each label, the values that will do


class Toleration(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    key: str | None = None
    operator: Literal["Exists", "Equal"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    namespace: Name = DEFAULT_NAMESPACE
    image: Annotated[str, Field(pattern=r"^[\w./:@-]+$")] = "noisekit"
    architecture: Literal["amd64", "arm64"] | None = None
    image_pull_secret: Name | None = None
    ui: Url = "https://localhost:2746"

    bucket: Name
    prefix: Annotated[str, Field(pattern=r"^[\w./-]*$")] = ""
    region: Name = "us-east-1"
    endpoint: Url | None = None  # as pods reach it; none means AWS
    client_endpoint: Url | None = None  # as users reach it, if that differs
    credentials_secret: Name | None = None  # none means workload identity

    gpus: Annotated[int, Field(ge=0, le=1)] = 1
    runs_per_gpu: Annotated[int, Field(ge=1, le=MOST_RUNS_TOGETHER)] = 1
    gpu_resource: str = "nvidia.com/gpu"
    node_selector: NodeSelector = {}
    tolerations: tuple[Toleration, ...] = ()
    cpu: PositiveInt = 4
    memory: Memory = "12Gi"
    cpu_step_memory: Memory = "4Gi"
    cpu_step_node_selector: NodeSelector = {}
    precision: Precision | None = None
    parallelism: PositiveInt = 16
    checkpoint_seconds: Annotated[float, Field(gt=0)] | None = None
    retry_seconds: PositiveInt = 20

    @field_validator("gpus", mode="before")
    @classmethod
    def _none_is_zero(cls, value: Any) -> Any:
        return 0 if value is None or str(value).lower() == "none" else value

    @field_validator("image")
    @classmethod
    def _immutable(cls, image: str) -> str:
        if image.endswith(":latest"):
            raise ValueError("`latest` could change under a sweep that runs for days. Give a fixed tag, or none.")
        return image

    @model_validator(mode="after")
    def _a_core_for_each_run(self) -> Self:
        if self.cpu < self.runs_per_gpu:
            raise ValueError(f"{self.runs_per_gpu} runs in a pod need a core each. Raise `cpu`, and `memory` with it.")
        return self

    def with_tag(self, tag: str) -> Settings:
        """`tag` applies unless the image already has a tag or a digest."""
        _, _, last_part = self.image.rpartition("/")  # a registry's port has a colon too
        if ":" in last_part:
            return self
        return self.model_copy(update={"image": f"{self.image}:{tag}"})

    @property
    def node_architecture(self) -> str | None:
        """None for an image that is built on the machine that runs it, as kind's is."""
        return self.architecture or (None if self.image.startswith("localhost/") else "amd64")

    @property
    def platform(self) -> str:
        own = "arm64" if machine().lower() in ("arm64", "aarch64") else "amd64"
        return f"linux/{self.node_architecture or own}"

    def selecting(self, selector: NodeSelector) -> NodeSelector:
        """With the architecture that the image is built for."""
        return {"kubernetes.io/arch": (self.node_architecture,), **selector} if self.node_architecture else selector

    @property
    def pod_precision(self) -> Precision:
        return self.precision or ("bf16" if self.gpus else "fp32")

    def key(self, name: str) -> str:
        """A key of the store, as the bucket names it."""
        return f"{self.prefix.strip('/')}/{name}".lstrip("/")

    @property
    def store_uri(self) -> str:
        return f"s3://{self.bucket}/{self.key('')}".rstrip("/")

    def open_store(self, *, patient: bool = True) -> Store:
        """From a user's machine. The endpoint is explicit, or data could go to a stranger's bucket on AWS."""
        return open_store(self.store_uri, self.client_endpoint or self.endpoint, patient=patient)


def load_settings(path: Path, overrides: Iterable[str] = ()) -> Settings:
    document = typed_yaml.read(path)
    typed_yaml.override(document, overrides)
    return typed_yaml.validate(Settings, document, str(path))
