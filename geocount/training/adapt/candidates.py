"""The networks that adapt tries, and the choice between them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from geocount.engine.exemplars import ExemplarCrops, cut_exemplars
from geocount.nets.base import Network
from geocount.nets.devices import half_precision_dtype
from geocount.nets.tasselnet import TasselNetConfig
from geocount.nets.weights import Model
from geocount.training.adapt.blocks import FOLDS, Block
from geocount.training.adapt.fitting import Effort, Fitter, averaged
from geocount.training.adapt.ground import read_grounds
from geocount.training.adapt.regions import ClickedFlight
from geocount.training.adapt.scoring import Score, score_fold

EFFORTS = {"tasselnetv4": Effort(640, 360, 1e-3, 3e-4), "lwdnet": Effort(1000, 260, 1e-3, 1e-3)}
# A CPU without 16-bit arithmetic is several times slower, and must still finish in minutes.
FLOAT32_SHARE = 0.45
# Clicks place a plant more exactly than a 30-pixel plant's cells can.
FINER_SCALE = 1.2
MOST_EXEMPLARS = 9
LEVEL_SHARE = 0.05
HOPELESS_RATIO = 1.4
PULL_MUST_LEAVE = 1 / 3


@dataclass
class Candidate:
    model: Model
    fitter: Fitter
    exemplars: ExemplarCrops
    effort: Effort
    scores: list[Score] = field(default_factory=lambda: [Score(whole_plants=False), Score(whole_plants=True)])
    fits: list[Network] = field(default_factory=list)

    @classmethod
    def prepare(
        cls, model: Model, flights: list[ClickedFlight], blocks: list[Block], device: torch.device, effort: float
    ) -> "Candidate":
        network, config = model.load_network(), model.info.config
        effort *= 1 if half_precision_dtype(device) else FLOAT32_SHARE
        if isinstance(config, TasselNetConfig):
            network.config = config = config.model_copy(update={"plant_px": config.plant_px * FINER_SCALE})
        exemplars = _exemplars(flights, config if isinstance(config, TasselNetConfig) else TasselNetConfig())
        usual = EFFORTS[config.network]
        planned = replace(usual, crops=max(24, round(usual.crops * effort)), steps=max(1, round(usual.steps * effort)))
        return cls(model, Fitter(network, exemplars, read_grounds(flights, blocks, config), device), exemplars, planned)

    @property
    def score(self) -> Score:
        """Pulling to whole plants makes a clear crop exact, but loses the twins and runts of a doubtful one."""
        summed, pulled = self.scores
        return pulled if pulled.block_error < PULL_MUST_LEAVE * summed.block_error else summed

    def cross_validate(self, rival: "Candidate | None", advance: Callable[[int], None]) -> None:
        """Stops early once it is far behind the rival."""
        self.fitter.draw_crops(self.effort.crops)
        for fold in range(FOLDS):
            self.fits.append(self.fitter.fit(self.fitter.start, self.effort, fold, advance))
            score_fold(self.scores, self.fitter, self.fits[-1], fold)
            if rival and self.score.local_error > HOPELESS_RATIO * sum(
                map(rival.score.local_errors.__getitem__, range(fold + 1))
            ):
                advance((FOLDS - 1 - fold) * self.effort.steps)
                break

    def final_fit(self, advance: Callable[[int], None]) -> Network:
        """On every click, starting from what the folds learnt."""
        gentler = replace(
            self.effort,
            learning_rate=self.effort.learning_rate / 2,
            backbone_learning_rate=self.effort.backbone_learning_rate / 2,
        )
        # A quarter of the starting weights keeps some of what it knew of plants that the regions lack.
        network = averaged([self.fitter.fit(averaged(self.fits), gentler, None, advance)] * 3 + [self.fitter.start])
        self.fitter.calibrate(network, None)
        network.config = network.config.model_copy(update={"whole_plants": self.score.whole_plants})
        return network


def choose(candidates: list[Candidate]) -> Candidate:
    """The one that cross-validates best or, among those that are level, the last, which is the fastest."""
    finished = [candidate for candidate in candidates if len(candidate.fits) == FOLDS]
    least = min(candidate.score.local_error for candidate in finished)
    general = finished[0].score
    # Folds that share a region look alike, which hides how much worse the small network does on other ground.
    regions = {block.region for block in general.counted if block.clicked}
    if len(regions) < FOLDS and general.local_error <= HOPELESS_RATIO * least:
        return finished[0]
    return [candidate for candidate in finished if candidate.score.local_error <= (1 + LEVEL_SHARE) * least][-1]


def _exemplars(flights: list[ClickedFlight], config: TasselNetConfig) -> ExemplarCrops:
    """One set for all flights, taken from each in turn, each at its own flight's scale."""
    turns = sorted(
        ((turn, index, box) for index, flight in enumerate(flights) for turn, box in enumerate(flight.exemplars)),
        key=lambda entry: entry[:2],
    )
    distinct = {id(box): (flights[index], box) for _, index, box in turns}
    crops = [
        cut_exemplars(
            [box], flight.imagery, flight.imagery.grid.squaring_xy * config.plant_px / flight.plant_px, config
        )
        for flight, box in list(distinct.values())[:MOST_EXEMPLARS]
    ]
    return ExemplarCrops(np.vstack([crop.pixels for crop in crops]), np.vstack([crop.sizes_wh for crop in crops]))
