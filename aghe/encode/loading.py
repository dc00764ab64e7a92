"""Loading a model's folder with transformers, so that nothing in it can run code or fetch any."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from aghe.compute.training import seeded
from aghe.errors import AgheError, counted, some

# On a GPU these fetch a kernel from the hub, whatever transformers is told.
NEED_HUB_KERNELS = ("mra", "rwkv", "yoso")
# AutoModel takes every DPR model for a question encoder, and would find none of a passage encoder's weights.
OWN_CLASSES = ("DPRContextEncoder",)
# Weights that a checkpoint may lack. aghe masks nothing, and does without a pooling layer that is not there.
OPTIONAL_WEIGHTS = ("pooler", "mask_token")

_loading = threading.RLock()  # Loading changes the environment and transformers' logging for a while.


@dataclass(frozen=True)
class Checkpoint:
    """A network in float32 on the CPU, and the names of the weights that its files lack, which are now random."""

    folder: Path
    network: Any
    missing: list[str]

    @property
    def has_pooler(self) -> bool:
        """A classification checkpoint of ViT, for one, has no pooling layer."""
        return not any("pooler" in name for name in self.missing)

    def check_whole(self, part: torch.nn.Module) -> None:
        """Refuse the model if `part`, which is what will be run of the network, has random weights."""
        used = {id(tensor) for tensor in part.state_dict(keep_vars=True).values()}
        tensors = self.network.state_dict(keep_vars=True)
        needed = [name for name in self.missing if not any(word in name for word in OPTIONAL_WEIGHTS)]
        lacking = [name for name in needed if id(tensors.get(name)) in used and tensors[name].is_floating_point()]
        if lacking:
            raise AgheError(
                f"The model in {self.folder} lacks {counted(len(lacking), 'weight')} of a "
                f"{type(self.network).__name__}, so its vectors would be random: {some(lacking)}."
            )


def load_checkpoint(folder: Path) -> Checkpoint:
    """The network in `folder`, ready for inference."""
    config = load("AutoConfig", folder)
    if getattr(config, "quantization_config", None):
        raise AgheError(f"The model in {folder} is quantised, which needs kernels that aghe does not load.")
    if config.model_type in NEED_HUB_KERNELS:
        raise AgheError(f"The {config.model_type} model in {folder} would download code, which aghe does not run.")
    if config.model_type == "vit_mae":
        config.mask_ratio = 0.0  # It would hide three quarters of the patches, as in its training.

    own_class = next((name for name in config.architectures or [] if name in OWN_CLASSES), None)
    network, report = load(
        own_class or "AutoModel",
        folder,
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        output_loading_info=True,
        # Left to config.json, either implementation could name a repository on the hub.
        attn_implementation="sdpa" if _has_sdpa(config) else "eager",
        experts_implementation="eager",
        use_kernels=False,
    )
    return Checkpoint(folder, network.eval(), sorted(report["missing_keys"]))


def _has_sdpa(config: Any) -> bool:
    """Whether the architecture can use torch's fused attention."""
    from transformers import MODEL_MAPPING

    with _contained():
        classes = MODEL_MAPPING.get(type(config), ())
    return getattr(classes, "_supports_sdpa", False)


def load(class_name: str, folder: Path, **options: Any) -> Any:
    """Call `from_pretrained` of a class of transformers on `folder`, with `options`."""
    import transformers

    try:
        with _contained():
            from_pretrained = getattr(transformers, class_name).from_pretrained
            return from_pretrained(str(folder), trust_remote_code=False, local_files_only=True, **options)
    except Exception as error:  # Damaged files raise errors of a dozen kinds, from three libraries.
        raise AgheError(f"The model in {folder} cannot be loaded: {str(error).strip():.300}") from None


@contextmanager
def _contained() -> Iterator[None]:
    """No output, no kernels from the hub, and no use of the caller's random numbers."""
    from transformers.utils import logging

    with _loading, seeded(0), ExitStack() as restore:
        restore.callback(logging.set_verbosity, logging.get_verbosity())
        logging.set_verbosity_error()
        if logging.is_progress_bar_enabled():
            restore.callback(logging.enable_progress_bar)
            logging.disable_progress_bar()
        if "USE_HUB_KERNELS" in os.environ:
            restore.callback(os.environ.update, USE_HUB_KERNELS=os.environ["USE_HUB_KERNELS"])
        else:
            restore.callback(os.environ.pop, "USE_HUB_KERNELS")
        os.environ["USE_HUB_KERNELS"] = "0"
        yield
