"""aghe beside its peers, on the same inputs and cores: python benchmarks/run.py [NAME...] [--size small|large]"""

import argparse
import importlib
import os
import tempfile

NAMES = (
    *("commands", "build_graph", "backbones", "walks", "tensors", "classifiers", "sehgnn", "top_k"),
    *("end_to_end", "updates", "shop", "serve", "scale"),
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: all of {', '.join(NAMES)}.")
    parser.add_argument("--size", choices=["small", "large"], help="Default: both.")
    os.environ["PYTHONWARNINGS"] = "ignore"  # The peers' advice would bury the figures.
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    asked = parser.parse_args()
    if unknown := set(asked.names) - set(NAMES):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    for name in asked.names or NAMES:
        benchmark = importlib.import_module(name)
        for size in [asked.size] if asked.size else getattr(benchmark, "SIZES", ("small", "large")):
            with tempfile.TemporaryDirectory() as folder:
                os.chdir(folder)
                benchmark.main(size == "large")
                os.chdir("..")
