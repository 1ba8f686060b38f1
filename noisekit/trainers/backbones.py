"""Starting weights, named so that a name always means the same bytes."""

import os
import re
from pathlib import Path

from noisekit.errors import InputError, NoisekitError
from noisekit.files import sha256, write_whole
from noisekit.temporary import tidy_folder

WEIGHTS_FILE = "model.safetensors"
LONGEST_WAIT = 24 * 3600  # seconds. Mirrors ask for far longer timeouts, which overflow in the HTTP client.
# Hugging Face repository: SHA-256 of its WEIGHTS_FILE.
BACKBONES = {
    "timm/resnet18.a1_in1k": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    "timm/resnet50.a1_in1k": "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    "timm/convnext_tiny.in12k_ft_in1k": "a1aefa409b513cf209b085424eb3efffe4e4a9f511491bc2c12ea35209e6bb95",
    "timm/convnext_base.fb_in22k_ft_in1k": "4853efc8d5dd3ed9b0f888a9c601d7556373599f944f9ac79af8b8ec81aa7381",
}


def content_hash(name: str) -> str:
    """Weights from a user's config are named by their hash."""
    if not (name in BACKBONES or re.fullmatch(r"[0-9a-f]{64}", name)):
        raise InputError(f"There are no starting weights {name!r}.")
    return BACKBONES.get(name, name)


def _kept(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "noisekit" / f"{content_hash(name)}.safetensors"


def keep(data: bytes) -> str:
    """Hold weights on this machine until a plan puts them in a store. Returns their name."""
    name = sha256(data)
    path = _kept(name)
    tidy_folder(path.parent)
    with write_whole(path) as file:
        file.write(data)
    return name


def download(name: str) -> bytes:
    """The weights, through Hugging Face's own cache."""
    if name not in BACKBONES:
        return _kept(name).read_bytes()
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_WAIT)
    try:
        cached = try_to_load_from_cache(name, WEIGHTS_FILE)
        path = cached if isinstance(cached, str) else hf_hub_download(name, WEIGHTS_FILE)
        data = Path(path).read_bytes()
    except Exception as error:
        raise NoisekitError(
            f"Cannot download {name} from huggingface.co: {error}\n"
            f"Without a network, run `hf download {name}` elsewhere and point HF_HOME at a copy of that cache."
        ) from error
    if sha256(data) != BACKBONES[name]:
        raise NoisekitError(f"{name} is not the pinned file. Fetch it again: `hf download --force-download {name}`.")
    return data
