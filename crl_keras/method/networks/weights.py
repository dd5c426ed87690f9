"""Finds the pretrained trunk's weights. Nothing here imports TensorFlow."""

from __future__ import annotations

import hashlib
import pathlib
import sys

from crl_keras import files
from crl_keras.errors import InputError

# MobileNetV3 (Howard et al., 2019), trained on ImageNet by Ross Wightman for timm; Apache 2.0.
REPOSITORY, FILE = "timm/mobilenetv3_large_100.ra_in1k", "model.safetensors"
_REVISION = "96f46a1c52932f27492dff66c72378eb99b443a7"
_SHA256 = "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85"
_REMEDY = (
    f"Fetch {FILE} from https://huggingface.co/{REPOSITORY} and name its folder with --trunk_dir, "
    "or train with --architecture=compact, which needs no weights and is less accurate."
)


def _downloaded() -> pathlib.Path:
    import huggingface_hub

    cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, FILE, revision=_REVISION)
    if isinstance(cached, str):
        return pathlib.Path(cached)
    print(f"Downloading {REPOSITORY} (22 MB) from huggingface.co, this once.", file=sys.stderr)
    try:
        return pathlib.Path(
            huggingface_hub.hf_hub_download(REPOSITORY, FILE, revision=_REVISION, token=False)
        )
    # Which error it is depends on the proxy, the network and the library's own HTTP client.
    except Exception as error:
        cause = f"The pretrained weights could not be downloaded ({type(error).__name__})."
        raise InputError(f"{cause} {_REMEDY}") from error


def read(folder: str) -> bytes:
    """The safetensors file in `folder`, or else the one in Hugging Face's cache."""
    place = files.path(folder) if folder else _downloaded()
    file = place if place.is_file() else place / FILE
    if not file.is_file():
        raise InputError(f"There is no file {file}. {_REMEDY}")
    contents = file.read_bytes()
    if hashlib.sha256(contents).hexdigest() != _SHA256:
        raise InputError(f"{file} is damaged, or holds another model. {_REMEDY}")
    return contents
