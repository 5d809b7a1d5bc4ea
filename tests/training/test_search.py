import math
from dataclasses import dataclass, field

import numpy as np
import pytest

from coembed.solvers.options import Options
from coembed.training.search import RankBudget, TrialFit, search


@dataclass
class Hill:
    """Scores are a parabola in the logarithm of lam, with a known top."""

    top: float
    rank: int
    bend: float = 0.04
    tried: list = field(default_factory=list)
    axes = ()
    unrelated_starts = False

    def starts(self):
        return [None]

    def lam_max(self, settings, seed):
        return 1024.0

    def score(self, lam):
        return 1 - self.bend * math.log2(lam / self.top) ** 2

    def attempt(self, candidate, start, options, report):
        self.tried.append(candidate.lam)
        rank = self.rank + len(self.tried)
        return TrialFit(rank, False, np.full(5, self.score(candidate.lam)), None)


@pytest.mark.parametrize("top", np.geomspace(8, 64, 19))
@pytest.mark.parametrize("bend", [0.005, 0.02, 0.04])
def test_leaving_out_costly_trials_loses_next_to_nothing(top, bend):
    cheap, costly = Hill(top, 10, bend), Hill(top, 100, bend)
    found = [search(space, Options(), None).best.score for space in (cheap, costly)]
    assert found[1] >= found[0] - 0.002
    assert len(costly.tried) <= len(cheap.tried)


def test_a_costly_path_stops_before_the_step_that_would_fall():
    cheap, costly = Hill(32, 10), Hill(32, 100)
    for space in (cheap, costly):
        assert search(space, Options(), None).best.lam == 32
    assert min(cheap.tried) == 16
    assert sorted(costly.tried) == [22.6, 32, 45.3, 64, 128, 256, 512]


@dataclass
class FlatSpectrum(Hill):
    """Below `edge`, the rank leaps to several times the cap."""

    edge: float = 0.0

    def attempt(self, candidate, start, options, report):
        scores = np.full(5, self.score(candidate.lam))
        if candidate.lam < self.edge:
            return TrialFit(self.rank, True, scores, None, overflow=4.0)
        rank = max(round(0.75 * self.rank * (self.edge / candidate.lam) ** 8), 1)
        return TrialFit(rank, False, scores, None)


@pytest.mark.parametrize("edge", np.geomspace(12, 30, 25))
def test_where_the_rank_leaps_the_least_lam_that_kept_to_the_budget_is_chosen(edge):
    space = FlatSpectrum(top=8, rank=32, edge=edge)
    choice = search(space, Options(), None, RankBudget(32, [], []))
    raised = choice.trials[len(search(space, Options(), None).trials) :]
    assert choice.best.lam == min(trial.lam for trial in raised if trial.lam >= edge)
