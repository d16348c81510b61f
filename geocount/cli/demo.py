from pathlib import Path
from typing import Annotated

from typer import Argument

import geocount
from geocount.cli import options
from geocount.outputs import check_destination

PICTURE = "demo.png"
RESULTS = "counts"


def demo(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where to write the trial and its results.")] = Path(
        "geocount-demo"
    ),
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Simulate a trial, count it, and print counted against true."""
    from geocount.engine.runners import RunnerSpec
    from geocount.nets.weights import find_model
    from geocount.training.simulate.trial import TRIAL_FILES, simulate_trial

    check_destination(folder, [*TRIAL_FILES, PICTURE, RESULTS], overwrite, inputs=[])
    model = find_model("tasselnetv4")
    # Loaded first, so that a missing backbone leaves no files behind.
    RunnerSpec(model, device).runner()
    trial = simulate_trial(folder, overwrite=overwrite)
    result = geocount.count(
        trial.ortho,
        exemplars=trial.exemplars,
        plots=trial.plots,
        model=model,
        device=device,
        out=folder / RESULTS,
        overwrite=overwrite,
    )
    figure = result.plot()
    figure.suptitle("Simulated trial")
    figure.savefig(folder / PICTURE, dpi=110)

    assert result.plots is not None
    print("This trial is simulated. It shows how geocount works, not how accurate it is on real imagery.\n")
    print(f"{'plot':<6}{'true':>6}{'counted':>9}")
    rows = result.plots[["plot_id", "true_count", "count"]].to_numpy().tolist()
    for name, true, counted in [*rows, ("all", result.plots["true_count"].sum(), result.plots["count"].sum())]:
        print(f"{name:<6}{true:>6}{counted:>9.1f}")
    print(f"\nThe inputs are in {folder}, the results in {folder / RESULTS}, and a picture in {folder / PICTURE}.")
