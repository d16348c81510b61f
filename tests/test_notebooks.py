"""The notebooks run in a real kernel. Each gets a last cell that checks what it found."""

import nbclient
import nbformat
import pytest
from support import REPOSITORY

CHECKS = {
    "first-count": "assert abs(result.total / len(trial.plants) - 1) < 0.05",
    "field-trial": """
assert plots.centroid.distance(truth.centroid).max() < 0.15
assert (result.plots["count"] - truth["true_count"]).abs().mean() < 1
assert len(emergence) == 6 and result.run["evidence"]["source"] == "hand_counts"
""",
    "season": """
true = [len(flight.plants) for flight in flights]
assert abs(result.dataset["count"].sum("plot") / true - 1).max() < 0.1
""",
}


@pytest.mark.parametrize("name", [path.stem for path in sorted(REPOSITORY.glob("notebooks/*.ipynb"))])
def test_the_notebook_runs(name, tmp_path):
    notebook = nbformat.read(REPOSITORY / f"notebooks/{name}.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(CHECKS[name]))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 1
    assert list(tmp_path.glob(f"geocount-demo/{name}/counts/plots.*"))
