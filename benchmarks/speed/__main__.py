"""The figures in docs/performance.md. It exits with status 1 if a target is missed.

python benchmarks/speed [PART ...]
"""

import logging
import sys
import tempfile
import time
import warnings
from pathlib import Path

import cluster_parts
import parts
import torch
from measuring import Scorecard
from workshop import Workshop

DEFAULT_PARTS = [parts.lwdnet, parts.gigapixel, parts.tasselnet, parts.plumbing, parts.plots, parts.start_up]
FURTHER_PARTS = [cluster_parts.two_workers, cluster_parts.small_flights, parts.other_commands]


def main(names):
    known = {part.__name__: part for part in DEFAULT_PARTS + FURTHER_PARTS}
    if not set(names) <= set(known):
        sys.exit(f"The parts are {', '.join(known)}.")
    warnings.simplefilter("ignore")
    logging.disable()
    started, card = time.perf_counter(), Scorecard()
    with tempfile.TemporaryDirectory() as folder:
        shop = Workshop(Path(folder), "cuda" if torch.cuda.is_available() else "cpu")
        for part in [known[name] for name in names] or DEFAULT_PARTS:
            part(shop, card)
    card.report()
    print(f"\nOn {shop.device}, in {(time.perf_counter() - started) / 60:.1f} min.")
    if shop.device != "cuda":
        print("There is no GPU, so the GPU figures are unmeasured.")
    sys.exit(int(card.missed))


if __name__ == "__main__":
    main(sys.argv[1:])
