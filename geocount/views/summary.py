"""A result in words."""

from collections.abc import Iterator
from html import escape
from typing import Any

import pandas as pd


def summary_lines(run: dict[str, Any], plots: pd.DataFrame | None, names: list[str]) -> Iterator[str]:
    where = "the tiles around the plots" if run["settings"]["plots_only"] else "the whole raster"
    yield f"Counted {run['total']:,.1f} plants in {where}."
    if plots is not None:
        counts = plots["count"]
        yield f"{len(counts):,} plots hold {counts.sum():,.1f}, from {counts.min():,.1f} to {counts.max():,.1f} each."
        for flag, flagged in plots["flags"].str.split(";").explode().value_counts().drop("", errors="ignore").items():
            yield f"{flagged:,} of them flagged {flag}."
        if "emergence_pct" in plots and plots["emergence_pct"].notna().any():
            yield f"The mean emergence is {plots['emergence_pct'].mean():.1f}%."
    yield from _evidence_lines(run["evidence"])
    if plots is not None and "count_low" in plots:
        yield f"The 90% intervals are typically ± {(plots['count_high'] - plots['count']).median():.1f} plants."
    if plots is not None and plots["label_next"].notna().any():
        ranked = plots["label_next"].reset_index(drop=True).dropna().sort_values()
        yield f"Plots to label next: {', '.join(names[position] for position in ranked.index)}."


def summary_html(lines: list[str], table: pd.DataFrame | None) -> str:
    """For Jupyter, which would typeset text between dollar signs without these classes."""
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    rows = "" if table is None else table.to_html(index=False, max_rows=12, na_rep="", float_format="{:.2f}".format)
    return f'<div class="tex2jax_ignore mathjax_ignore"><ul>{items}</ul>{rows}</div>'


def _evidence_lines(evidence: dict[str, Any]) -> Iterator[str]:
    agreement = evidence.get("agreement", {})
    if evidence["source"] == "hand_counts":
        yield f"{agreement['plots']} hand counts correct each plot by × {evidence['factor']:.3f}, but not the total."
        yield f"Before the correction: {_figures(agreement['before_correction'])}."
        yield f"After it, on plots left out of its fit: {_figures(agreement)}."
    elif evidence["source"] == "cross_validation":
        yield f"Cross-validated on {agreement['plants']:,} clicked plants of this flight."
    else:
        yield "These counts are unchecked, and have no interval. Adapt a model on this flight, or give --hand-counts."


def _figures(agreement: dict[str, Any]) -> str:
    r2 = "undefined" if agreement["r2"] is None else f"{agreement['r2']:.2f}"
    return f"bias {agreement['bias']:+.1f}, MAE {agreement['mae']:.1f}, R² {r2}"
