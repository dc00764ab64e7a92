"""Backbones with random weights, saved as local model folders, for checks that may download nothing."""

import string
from pathlib import Path

import torch
import transformers

TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 64}


def text_backbone(folder: Path, window: int = 64, **size: int) -> str:
    letters = string.ascii_lowercase + string.digits
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary, model_max_length=window).save_pretrained(folder)
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **TINY | size)).save_pretrained(folder)
    return str(folder)


def image_backbone(folder: Path, family: str = "dinov2", **size: int) -> str:
    torch.manual_seed(0)
    shape = TINY | {"image_size": 28, "patch_size": 14} | size
    if family == "siglip":
        network = transformers.SiglipModel(transformers.SiglipConfig(vision_config=shape, text_config=TINY))
    elif family == "vit":
        network = transformers.ViTForImageClassification(transformers.ViTConfig(**shape))
    else:
        network = transformers.Dinov2Model(transformers.Dinov2Config(**shape))
    network.save_pretrained(folder)
    transformers.ViTImageProcessor(size=dict.fromkeys(("height", "width"), shape["image_size"])).save_pretrained(folder)
    return str(folder)
