"""Plots and posters through the default backbones, against the usual loops. Loading the model is timed for all."""

import os

import numpy as np
import pandas as pd
from common import DATA, Run, apart, cache_in, compare, timed

PEERS = {"text": "sentence-transformers", "image": "transformers"}
PEER_BATCH = 32


def inputs(modality: str, large: bool) -> list[str]:
    """Plots, or the paths of posters."""
    if modality == "text":
        plots = pd.read_csv(DATA / "movies" / "plots.csv")["plot"].dropna().tolist()
        return plots[: 3000 if large else 300]
    posters = sorted(map(str, (DATA / "movies" / "posters").iterdir()))
    return posters[: 1000 if large else 100]


def ours(modality: str, large: bool, precision: str) -> Run:
    import pyarrow as pa
    from transformers import AutoImageProcessor, AutoModel, AutoTokenizer  # noqa: F401  # Imports are timed for none.

    from aghe import Runtime
    from aghe.encode.encoder import make_encoder
    from aghe.recipe.load import validate

    items = inputs(modality, large)
    files = [[item] for item in items]
    rows = pa.table({"text": items} if modality == "text" else {"digest": files, "path": files})
    recipe = validate({"name": "backbones", "graph": {}, modality: {"precision": precision}})
    with cache_in(f"cache-{os.getpid()}"):
        encoder = make_encoder(modality, recipe, Runtime())
        seconds, vectors = timed(lambda: encoder.read(rows))
    cosine = np.sum(vectors * np.load(f"{modality}.npy"), axis=1).mean()
    return Run(seconds, f"{len(items) / seconds:.0f} a second, cosine to the peer's {cosine:.4f}")


def peer(modality: str, large: bool) -> Run:
    """It leaves its vectors in a file, for ours to be compared with."""
    import torch
    from PIL import Image
    from sentence_transformers import SentenceTransformer
    from transformers import AutoImageProcessor, AutoModel

    from aghe.compute.linalg import unit_rows
    from aghe.recipe.settings import ImageSettings, TextSettings

    items = inputs(modality, large)
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def encode_texts() -> np.ndarray:
        settings = TextSettings()
        return SentenceTransformer(settings.encoder).encode(items, prompt=settings.stated_prefix())

    @torch.inference_mode()
    def encode_images() -> np.ndarray:
        processor = AutoImageProcessor.from_pretrained(ImageSettings().encoder)
        model = AutoModel.from_pretrained(ImageSettings().encoder).to(device)
        vectors = []
        for start in range(0, len(items), PEER_BATCH):
            images = [Image.open(path).convert("RGB") for path in items[start : start + PEER_BATCH]]
            pixels = processor(images, return_tensors="pt").to(device)
            vectors.append(model(**pixels).pooler_output.cpu())
        return torch.cat(vectors).numpy()

    seconds, vectors = timed(encode_texts if modality == "text" else encode_images)
    np.save(f"{modality}.npy", unit_rows(vectors))
    return Run(seconds)


def main(large: bool) -> None:
    for modality, peer_name in PEERS.items():
        title = f"Encoding {len(inputs(modality, large)):,} {modality}s"
        peers = {peer_name: apart(peer, modality, large)}
        compare(title, apart(ours, modality, large, "auto"), peers)
        if not large:
            compare(f"{title} in float32", apart(ours, modality, large, "float32"), peers)
