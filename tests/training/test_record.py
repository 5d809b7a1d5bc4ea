import numpy as np
import pytest

from coembed.training.record import first_difference


@pytest.mark.parametrize(
    ("precision", "change", "found"),
    [("f", 5e-7, None), ("f", 1e-3, "scores"), ("d", 1e-15, None), ("d", 5e-7, "scores")],
)
def test_another_processors_rounding_is_no_alteration(precision, change, found):
    own = np.linspace(1, 2, 9, dtype=precision)
    assert first_difference({"scores": (own * (1 + change), own)}) == found
