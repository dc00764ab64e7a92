"""The data card that goes with each export."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

LOADING = {
    "parquet": 'import pandas as pd\nnodes = pd.read_parquet(f"nodes/{node_type}.parquet")',
    "csv": "import pandas as pd\n"
    'nodes = pd.read_csv(f"nodes/{node_type}.csv", dtype={"id": str}, keep_default_na=False)',
    "npy": 'import numpy as np\nvectors = np.load(f"nodes/{node_type}/embedding.npy")  # Row n is row n of ids.csv.',
    "pyg": "import torch\nfrom torch_geometric.data import HeteroData\n"
    'data = HeteroData.from_dict(torch.load("graph.pt", weights_only=True))',
    "graphml": 'import networkx as nx\ngraph = nx.read_graphml("graph.graphml")',
    "sehgnn": 'import json\nimport numpy as np\nindex = json.load(open(f"tensors/{node_type}/index.json"))\n'
    "tensors = [np.load(f\"tensors/{node_type}/{entry['file']}\") for entry in index]",
    "recbole": "from recbole.quick_start import run_recbole\n"
    'run_recbole(model="BPR", dataset=name, config_file_list=[f"{name}.yaml"])',
    "mmrec": "# Copy the .yaml file to MMRec's src/configs/dataset/, and the folder into its data/.",
}
REMARKS = {
    "csv": "The files are UTF-8. Text that a spreadsheet would take for a formula has an apostrophe before it.",
    "recbole": "Tokens are row numbers; user_ids.csv and item_ids.csv give the ids.",
    "mmrec": "Users and items without an interaction are left out. A missing image has the mean vector.",
}


def write_card(export_format: str, manifest: Mapping[str, Any], folder: Path) -> None:
    name, split, predictions = manifest["recipe"]["name"], manifest["split"], manifest["predictions"]
    models = [
        f"{modality}: {_code(model['name'])}" + (f" at {model['revision']}" if model["revision"] else "")
        for modality, model in manifest["models"].items()
    ]
    vectors = [
        f"{found['composition']}: {', '.join(f'{kind} {dim}' for kind, dim in found['dims'].items())} dimensions. "
        + (
            "**It has seen the labels: do not score it on them.**"
            if found.get("saw_labels")
            else "It has seen no label."
        )
        for found in manifest["embeddings"]
    ]
    if split:
        vectors.append(
            f"{split['relation']} is split 80/10/10 by {split['by']}. The vectors come from {split['vectors_from']}."
        )
    if predictions:
        vectors.append(
            "predicted_label, confidence, cluster and every predicted_ relation are aghe's predictions, not facts."
        )
    sections = {
        "Sources": [f"{_code(file)}, SHA-256 {digest[:16]}" for file, digest in manifest["inputs"].items()],
        "Nodes": [f"{kind}: {about['count']:,}" for kind, about in manifest["nodes"].items()],
        "Edges": [
            f"{kind} ({about['source']} to {about['target']}): {about['count']:,}"
            for kind, about in manifest["edges"].items()
        ],
        "Models": models,
        "Vectors": vectors,
    }
    text = f"# {name}, as {export_format}\n\nWritten by aghe {manifest['aghe']}. "
    text += "manifest.json has every setting. The sources' own terms apply.\n"
    text += "".join(
        f"\n## {title}\n\n" + "".join(f"- {line}\n" for line in lines) for title, lines in sections.items() if lines
    )
    names = f"name, node_type = {json.dumps(name)}, {json.dumps(next(iter(manifest['nodes'])))}"
    text += f"\n## Loading\n\n```python\n{names}\n{LOADING[export_format]}\n```\n"
    text += f"\n{REMARKS[export_format]}\n" if export_format in REMARKS else ""
    (folder / f"data-card-{export_format}.md").write_text(text, encoding="utf-8")


def _code(text: str) -> str:
    return "`" + re.sub(r"[`\r\n]", " ", text) + "`"
