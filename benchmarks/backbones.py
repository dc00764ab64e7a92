"""Plots and posters through the default backbones, against the usual loops. Loading the model is timed for all."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, Run, apart, compare, timed


def inputs(modality: str, large: bool) -> list:
    if modality == "text":
        return pd.read_csv(DATA / "movies" / "plots.csv")["plot"].dropna().tolist()[: 3000 if large else 300]
    return sorted((DATA / "movies" / "posters").iterdir())[: 1000 if large else 100]


def ours(modality: str, large: bool, settings: dict) -> Run:
    import pyarrow as pa
    from transformers import AutoImageProcessor, AutoModel, AutoTokenizer  # noqa: F401

    from aghe import Runtime
    from aghe.encode.encoder import make_encoder
    from aghe.recipe.load import validate

    os.environ["AGHE_CACHE"], items = str(Path(f"cache-{os.getpid()}").absolute()), inputs(modality, large)
    names = [[str(item)] for item in items]
    rows = pa.table({"text": items} if modality == "text" else {"digest": names, "path": names})
    encoder = make_encoder(modality, validate({"name": "x", "graph": {}, modality: settings}), Runtime())
    seconds, vectors = timed(lambda: encoder.read(rows))
    return Run(seconds, f"{len(items) / seconds:.0f} a second{likeness(modality, vectors)}")


def likeness(modality: str, vectors: np.ndarray) -> str:
    return f", cosine to the peer's {np.mean(np.sum(vectors * np.load(f'{modality}.npy'), axis=1)):.4f}"


def peer(modality: str, large: bool) -> Run:
    import torch
    from PIL import Image
    from sentence_transformers import SentenceTransformer
    from transformers import AutoImageProcessor, AutoModel

    from aghe.compute.linalg import unit_rows
    from aghe.recipe.settings import ImageSettings, TextSettings

    items, device = inputs(modality, large), "cuda" if torch.cuda.is_available() else "cpu"

    def text() -> np.ndarray:
        return SentenceTransformer(TextSettings().encoder).encode(items, prompt=TextSettings().stated_prefix())

    @torch.inference_mode()
    def image() -> np.ndarray:
        name, found = ImageSettings().encoder, []
        processor, model = AutoImageProcessor.from_pretrained(name), AutoModel.from_pretrained(name).to(device)
        for start in range(0, len(items), 32):
            batch = processor(
                [Image.open(path).convert("RGB") for path in items[start : start + 32]], return_tensors="pt"
            )
            found.append(getattr(model, "get_image_features", model)(**batch.to(device)).pooler_output.cpu())
        return torch.cat(found).numpy()

    seconds, vectors = timed(text if modality == "text" else image)
    np.save(f"{modality}.npy", unit_rows(vectors))
    return Run(seconds)


def main(large: bool) -> None:
    for modality, name in (("text", "sentence-transformers"), ("image", "transformers")):
        peers, title = {name: apart(peer, modality, large)}, f"Encoding {len(inputs(modality, large)):,} {modality}s"
        compare(title, apart(ours, modality, large, {}), peers)
        if not large:
            compare(f"{title} in float32", apart(ours, modality, large, {"precision": "float32"}), peers)
