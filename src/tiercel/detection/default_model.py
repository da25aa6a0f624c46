"""The model that is used when none is given: Megvii's YOLOX-S (Apache-2.0), as OpenCV hosts it."""

import hashlib
from pathlib import Path

from tiercel.models.errors import ModelError

REPOSITORY = "opencv/object_detection_yolox"
FILE = "object_detection_yolox_2022nov.onnx"
# A whole commit hash lets the client answer from its cache without asking the network.
REVISION = "78c368f74ce73ee28fc7a1be418a598c71b58b52"
SHA256 = "c5c2d13e59ae883e6af3b45daea64af4833a4951c92d116ec270d9ddbe998063"


def default_model() -> Path:
    """Its place in the Hugging Face cache, to which the first call downloads it."""
    from huggingface_hub import (
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    try:
        if not isinstance(try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION), str):
            # With no network this fails at once, where a download would retry for half a minute.
            get_hf_file_metadata(hf_hub_url(REPOSITORY, FILE, revision=REVISION), timeout=5)
        path = Path(hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except Exception as error:  # the client passes on those of whichever HTTP library it uses
        raise ModelError(
            f"cannot download the default detector ({type(error).__name__}): "
            "set model to an ONNX file, such as a copy of "
            f"https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE}"
        ) from error
    if hashlib.sha256(path.read_bytes()).hexdigest() != SHA256:
        raise ModelError(
            f"the default detector has the wrong checksum: delete {path.resolve()} and try again"
        )
    return path
