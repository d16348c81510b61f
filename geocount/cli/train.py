from pathlib import Path
from typing import Annotated

from typer import Argument

import geocount
from geocount.cli import options


def train(
    recipe: Annotated[Path, Argument(metavar="RECIPE.toml", help="What to train, and on what.", show_default=False)],
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
) -> None:
    """Train or fine-tune a model. Run it again to resume after a stop."""
    training = geocount.train(recipe, device=device, overwrite=overwrite)
    best = training.history.loc[training.history["error"].idxmin()]
    print(f"The lowest validation error was {best['error']:.1%}, at step {best['step']:.0f}.")
    print(f"That model is {training.model}, and the learning curves are in {training.model.with_suffix('.run')}.")
