"""The figures in docs/adapting.md: the 300-click protocol. Set GEOCOUNT_DATA to the folder that holds unseen/.

python benchmarks/adapt.py [FOLDER_FOR_THE_MODELS]
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd

import geocount

folder = Path(sys.argv[1] if len(sys.argv) > 1 else tempfile.mkdtemp())
rows, counts = {}, []
for name in ("maize", "seedlings", "citrus", "sorghum"):
    adapted = geocount.adapt(name, out=folder / f"{name}.safetensors", overwrite=True, progress=False)
    evaluation = geocount.evaluate(name, model=adapted.model, progress=False)
    evaluation.counts.to_csv(folder / f"{name}.csv", index=False)
    counts.append(evaluation.counts)
    rows[name] = evaluation.metrics.iloc[0].to_dict() | adapted.timings
    print(f"{name}\n{adapted.summary()}\n{pd.Series(rows[name]).round(3).to_dict()}\n", flush=True)

table, pooled = pd.DataFrame(rows).T, pd.concat(counts)
print(table.round(3).to_string())
held = pooled["true"].between(pooled["count_low"], pooled["count_high"]).mean()
print(f"Mean WCA {table['wca'].mean():.3f}. The intervals hold {held:.1%} of {len(pooled)} true counts.")
