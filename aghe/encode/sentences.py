"""How a text model's token states become a vector, as its sentence-transformers files say it was trained.

What those files ask for is done as that library does it, or else refused.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from aghe.errors import AgheError
from aghe.io.files import read_json

# The flags of older files, in the order in which several modes are joined.
POOLING_FLAGS = {
    "cls": "pooling_mode_cls_token",
    "max": "pooling_mode_max_tokens",
    "mean": "pooling_mode_mean_tokens",
    "mean_sqrt_len_tokens": "pooling_mode_mean_sqrt_len_tokens",
    "weightedmean": "pooling_mode_weightedmean_tokens",
    "lasttoken": "pooling_mode_lasttoken",
}
ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "SiLU", "Sigmoid")
# The only values of these options that aghe follows. Any may also be empty.
USUAL_OPTIONS = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
    **dict.fromkeys(("model_args", "config_args", "tokenizer_args", "tokenizer_name_or_path")),
    **dict.fromkeys(("model_kwargs", "config_kwargs", "processor_kwargs", "processing_kwargs")),
}

Layer = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class SentenceModel:
    """What stands around the transformer.

    Attributes:
        pooling: The modes whose results are joined.
        window: The most tokens that the model was trained to read at once, if it says.
        lower_case: Whether texts are put in lower case first.
        prompt: The prefix that the model asks for by default.
        pools_prompt: Whether the prefix's tokens count in the pooling.
        layers: What follows the pooling.
    """

    pooling: list[str]
    window: int | None = None
    lower_case: bool = False
    prompt: str = ""
    pools_prompt: bool = True
    layers: list[Layer] = field(default_factory=list)

    def vectors(self, states: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """(texts, width) on the CPU, from `states`, (texts, tokens, width), where `mask`, (texts, tokens), is true."""
        vectors = torch.cat([_pool(states, mask, mode) for mode in self.pooling], dim=1).cpu()
        for layer in self.layers:
            vectors = layer(vectors)
        return vectors


def read_sentence_model(folder: Path, is_causal: bool) -> SentenceModel:
    """The model in `folder`. One that names no pooling gets the mean, or if it `is_causal` its last token."""
    pooling, layers = _read_modules(folder)
    modes = pooling.get("pooling_mode") or [mode for mode, flag in POOLING_FLAGS.items() if pooling.get(flag)]
    if not modes:
        modes = "lasttoken" if is_causal and not pooling else "mean"
    modes = [modes] if isinstance(modes, str) else modes
    for mode in modes:
        if mode not in POOLING_FLAGS:
            raise _unsupported(folder, f'the pooling "{mode}"')

    options = _optional_json(min(folder.glob("sentence_*_config.json"), default=folder / "sentence_bert_config.json"))
    for name, usual in USUAL_OPTIONS.items():
        if options.get(name) and options[name] != usual:
            raise _unsupported(folder, f"the option {name} = {options[name]}")

    general = _optional_json(folder / "config_sentence_transformers.json")
    prompts = general.get("prompts") or {}
    return SentenceModel(
        pooling=modes,
        window=options.get("max_seq_length"),
        lower_case=options.get("do_lower_case", False),
        prompt=prompts.get(general.get("default_prompt_name")) or "",
        pools_prompt=pooling.get("include_prompt", True),
        layers=layers,
    )


def read_as_version_1(folder: Path) -> SentenceModel:
    """The little of those files that the first version of the backbones followed."""
    pooling = _optional_json(folder / "1_Pooling" / "config.json")
    known = ("cls", "lasttoken", "max")
    flagged = (mode for mode in known if pooling.get(POOLING_FLAGS[mode]))
    mode = pooling.get("pooling_mode") or next(flagged, "mean")
    window = _optional_json(folder / "sentence_bert_config.json").get("max_seq_length")
    return SentenceModel([mode if mode in known else "mean"], window)


def _read_modules(folder: Path) -> tuple[dict[str, Any], list[Layer]]:
    """The pooling's settings, and the layers after it."""
    if not (folder / "modules.json").is_file():
        return _optional_json(folder / "1_Pooling" / "config.json"), []
    modules = read_json(folder / "modules.json")
    kinds = [_kind(module["type"]) for module in modules]
    if kinds[:2] != ["Transformer", "Pooling"] or modules[0]["path"]:
        raise _unsupported(folder, f"the modules {', '.join(kinds)}")
    if kinds[-1] == "Normalize":
        modules.pop()  # Every backbone ends by doing that.
    pooling = read_json(_module_file(folder, modules[1]["path"], "config.json"))
    return pooling, [_layer(folder, _kind(module["type"]), module["path"]) for module in modules[2:]]


def _kind(class_path: str) -> str:
    """The class's name where it is one of the library's own, whose modules have moved between versions."""
    return class_path.rpartition(".")[2] if class_path.startswith("sentence_transformers.") else class_path


def _layer(folder: Path, kind: str, path: str) -> Layer:
    if kind == "Normalize":
        return nn.functional.normalize
    if kind == "Dropout":
        return nn.Identity()
    if kind not in ("Dense", "LayerNorm"):
        raise _unsupported(folder, f"the module {kind}")
    stored = safetensors.torch.load(_module_file(folder, path, "model.safetensors").read_bytes())
    weights = {name: tensor.float() for name, tensor in stored.items()}
    if kind == "LayerNorm":
        scale = weights["norm.weight"]
        return partial(nn.functional.layer_norm, normalized_shape=scale.shape, weight=scale, bias=weights["norm.bias"])
    return _dense(folder, read_json(_module_file(folder, path, "config.json")), weights)


def _dense(folder: Path, config: dict[str, Any], weights: dict[str, torch.Tensor]) -> Layer:
    for key in ("module_input_name", "module_output_name"):
        if config.get(key) not in (None, "sentence_embedding"):
            raise _unsupported(folder, f"a Dense module on {config[key]}")
    class_path = config.get("activation_function", "torch.nn.Tanh")
    name = class_path.rpartition(".")[2]
    if not class_path.startswith("torch.") or name not in ACTIVATIONS:
        raise _unsupported(folder, f"the activation {class_path}")
    activation = getattr(nn, name)()
    bias = weights["linear.bias"] if config.get("bias", True) else None

    def dense(inputs: torch.Tensor) -> torch.Tensor:
        outputs = activation(nn.functional.linear(inputs, weights["linear.weight"], bias))
        if not config.get("use_residual"):
            return outputs
        if outputs.shape == inputs.shape:
            return outputs + inputs
        return outputs + nn.functional.linear(inputs, weights["residual.weight"])

    return dense


def _pool(states: torch.Tensor, mask: torch.Tensor, mode: str) -> torch.Tensor:
    texts = torch.arange(len(states), device=states.device)
    positions = torch.arange(1, states.shape[1] + 1, device=states.device)
    match mode:
        case "cls":
            return states[texts, mask.int().argmax(dim=1)]
        case "lasttoken":
            return states[texts, (mask * positions).argmax(dim=1)]
        case "max":
            return states.masked_fill(~mask[..., None], -torch.inf).amax(dim=1)
    weights = mask * positions if mode == "weightedmean" else mask
    sums = (states * weights[..., None]).sum(dim=1)
    totals = weights.sum(dim=1, keepdim=True)
    return sums / totals.sqrt() if mode == "mean_sqrt_len_tokens" else sums / totals


def _module_file(folder: Path, module_path: str, name: str) -> Path:
    if Path(module_path).is_absolute() or ".." in Path(module_path).parts:
        raise _unsupported(folder, f"a module outside its folder ({module_path})")
    path = folder / module_path / name
    if not path.is_file():
        raise AgheError(f"The model in {folder} lacks {module_path}/{name}, which its modules.json calls for.")
    return path


def _unsupported(folder: Path, what: str) -> AgheError:
    return AgheError(
        f"The sentence-transformers model in {folder} uses {what}, which aghe does not apply. "
        "Choose another model, or encode the texts with that library and bring them as vectors."
    )


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}
