"""Opening a saved model of any kind."""

import os
from pathlib import Path

from coembed.core.errors import InputError
from coembed.estimators.recommender import Recommender
from coembed.storage.model_file import damaged, read_model


def load(path: str | os.PathLike[str]) -> Recommender:
    """Open a model that `save` or `coembed fit` wrote. No code in the file is run."""
    file = Path(path).expanduser()
    header, arrays = read_model(file)
    if header.get("estimator") != Recommender.__name__:
        raise InputError(
            f"{file}: it holds a {header.get('estimator')!r}, which this release does not have. "
            "Upgrade coembed."
        )
    try:
        return Recommender._from_file(header, arrays)
    except (IndexError, KeyError, TypeError, ValueError):
        raise damaged(file) from None
