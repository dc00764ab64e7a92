"""aghe beside its peers, on the same inputs and cores: python benchmarks/run.py [NAME...] [--size small|large]"""

import argparse
import importlib
import os
import tempfile
from contextlib import chdir

NAMES = (
    "commands",
    "build_graph",
    "backbones",
    "walks",
    "tensors",
    "classifiers",
    "sehgnn",
    "top_k",
    "als",
    "sasrec",
    "modalities",
    "end_to_end",
    "updates",
    "shop",
    "serve",
    "scale",
)
SIZES = ("small", "large")  # A benchmark with one size says so in a SIZES of its own.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: all of {', '.join(NAMES)}.")
    parser.add_argument("--size", choices=SIZES, help="Default: both.")
    asked = parser.parse_args()
    if unknown := set(asked.names) - set(NAMES):
        parser.error(f"there is no benchmark {', '.join(unknown)}")

    # The peers' advice and progress bars would bury the figures.
    os.environ["PYTHONWARNINGS"] = "ignore"
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    for name in asked.names or NAMES:
        benchmark = importlib.import_module(name)
        sizes = [asked.size] if asked.size else getattr(benchmark, "SIZES", SIZES)
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                benchmark.main(large=size == "large")


if __name__ == "__main__":
    main()
