"""The five stages and the report with default settings, on a graph of ogbn-mag's size and on a tenth of it."""

from common import aghe, apart, compare
from generated import write_papers

COMMANDS = ("build-graph", "embed", "evaluate", "predict", "export", "report")


def main(large: bool) -> None:
    scale = 1 if large else 0.1
    apart(write_papers, scale)
    for command in COMMANDS:
        compare(f"{command}, {2_000_000 * scale:,.0f} nodes", aghe(command))
