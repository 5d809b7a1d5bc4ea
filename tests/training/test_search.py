import math
from dataclasses import dataclass, field

import numpy as np
import pytest

from coembed.solvers.options import Options
from coembed.training.search import TrialFit, search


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
