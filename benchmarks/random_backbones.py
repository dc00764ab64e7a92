"""Backbones with random weights, saved as local model folders, for checks that may download nothing."""

import string
from pathlib import Path

import torch
import transformers

TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}
LETTERS = string.ascii_lowercase + string.digits
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *LETTERS, *(f"##{letter}" for letter in LETTERS)]


def save_tokenizer(folder: Path, window: int = 64) -> None:
    """A tokenizer with a token for each letter."""
    vocabulary = {token: number for number, token in enumerate(TOKENS)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=window).save_pretrained(folder)


def text_backbone(folder: Path, window: int = 64, **size: int) -> str:
    """A BERT that reads `window` tokens at once. `size` overrules `TINY`."""
    save_tokenizer(folder, window)
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(TOKENS), **TINY | size)).save_pretrained(folder)
    return str(folder)


def image_backbone(folder: Path, family: str = "dinov2", **size: int) -> str:
    """A dinov2, vit, mae, siglip, clip or naflex model. The last three have a text tower. `size` overrules `TINY`."""
    torch.manual_seed(0)
    shape = TINY | {"image_size": 28, "patch_size": 14} | size
    text = TINY | {"vocab_size": len(TOKENS), "max_position_embeddings": 16}
    text |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    processor = transformers.ViTImageProcessor(size=dict.fromkeys(("height", "width"), shape["image_size"]))
    match family:
        case "siglip":
            network = transformers.SiglipModel(transformers.SiglipConfig(vision_config=shape, text_config=text))
        case "clip":
            network = transformers.CLIPModel(transformers.CLIPConfig(vision_config=shape, text_config=text))
        case "naflex":
            shape = TINY | {"patch_size": 14, "num_patches": 16}
            network = transformers.Siglip2Model(transformers.Siglip2Config(vision_config=shape, text_config=text))
            processor = transformers.Siglip2ImageProcessor(patch_size=14, max_num_patches=16)
        case "vit":
            network = transformers.ViTForImageClassification(transformers.ViTConfig(**shape))
        case "mae":
            network = transformers.ViTMAEModel(transformers.ViTMAEConfig(**shape))
        case _:
            network = transformers.Dinov2Model(transformers.Dinov2Config(**shape))
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    if hasattr(network, "text_model"):
        save_tokenizer(folder, window=16)
    return str(folder)
