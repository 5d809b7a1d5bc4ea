"""Refusing a model file whose checksums are right but whose contents make no model.

Each state's `from_file` holds its arrays against each other. What is checked here is common to
all. Numbers that are merely wrong cannot be noticed without the data: that is what `verify` does.
"""

from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np

from coembed.core.arrays import Arrays
from coembed.features.feature_map import FeatureMap
from coembed.features.side_features import EncodedFeatures
from coembed.linalg.blocks import pieces_of
from coembed.models.offsets import Offsets
from coembed.models.splits import Split
from coembed.storage.field_types import checked_parts
from coembed.storage.model_file import damaged
from coembed.tables.columns import Layout
from coembed.tables.ids import IdMap
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.pairs.dataset import Source
from coembed.tasks.tensors.dataset.observations import Observations
from coembed.tasks.tensors.fitted import FittedTensor

if TYPE_CHECKING:  # Importing it would slow the opening of every other model.
    from coembed.tasks.triples.fitted import FittedEvents

_AS_GIVEN = {"rows", "given", "ledger"}  # Folders that keep the user's data, missing cells and all.


def rebuilt(estimator: Any, header: dict[str, Any], arrays: Arrays, file: Path | str) -> Any:
    """Return the fitted `estimator` that `file` held, or raise `InputError`."""
    try:
        if not all(_is_sound(name, array) for name, array in arrays.items()):
            raise ValueError("An array is not of the kind that models hold.")
        if header.get("altered"):
            header.get("fit", header)["outcome"]["altered"] = True
        model = estimator._from_file(header, arrays)
        state = model._state
        nw.Implementation(state.backend)
        if not all(map(_agrees, checked_parts(state))):
            raise ValueError("The parts do not agree.")
        if "events" in header and not _events_agree(state):
            raise ValueError("The fit or its settings do not suit the events.")
        _describe(copy(model))
    except MemoryError:
        raise
    except Exception as error:  # The contents are anyone's, so they can fail in any way.
        raise damaged(file) from error
    return model


def _describe(model: Any) -> tuple[Any, ...]:
    """Do what `inspect` does, which reads the settings and every trial."""
    model._backend = "polars"
    return model.path_, model._state.sizes()


def _is_sound(name: str, array: Any) -> bool:
    if array.dtype.kind != "f":
        return True
    may_have_gaps = not _AS_GIVEN.isdisjoint(name.split("/")[:-1])
    has_gaps = (np.isnan(piece).any() for piece in pieces_of(array))
    return array.dtype.itemsize in (4, 8) and (may_have_gaps or not any(has_gaps))


def _events_agree(state: "FittedEvents") -> bool:
    settings, data = state.record.settings, state.data
    markers, places = data.source.markers, range(len(state.fit))
    # The overlapped norm keeps its ranks first, and some others the keys of their factors' rows.
    keyed = "latent" in settings.penalty or settings.penalty == "unfolding"
    whole = places[1::2] if keyed else places[: settings.penalty == "overlapped"]
    return (
        all((part.dtype.kind == "i") == (k in whole) for k, part in enumerate(state.fit))
        and all(weight > 0 for weight in settings.mode_weights)
        and (not settings.recency or "time" in data.numbers)
        and (data.source.graph or not data.source.rules.same_entities)
        and (markers is None or len(markers) == len(data.ids) - 1)
    )


def _agrees(part: Any) -> bool:
    match part:
        case Layout(names=names, positions=positions):
            return all(place in range(len(names)) for place in positions.values())
        case FeatureMap():
            return part.width > 0
        case IdMap(ids=ids):
            return bool(ids.is_unique().all())  # `n_unique` would hang in a forked child.
        case Observations(places=places, values=values):
            return all(own.dtype.kind == "i" and own.shape == values.shape for own in places)
        case FittedTensor(limits=limits):
            return limits is None or len(limits) == 2
        case FittedLabels(mean=mean, encoder=encoder, kernel_map=kernel_map, classes=classes):
            one_type = len({isinstance(name, str) for name in classes}) == 1 and classes.ndim == 1
            return one_type and (mean is None or mean.size == kernel_map.width(encoder.spread.size))
        case Source(layout=Layout(positions=positions), roles=roles):
            return set(roles) <= set(positions)
        case Offsets(effects=effects):
            return all(effect.ndim == 1 for effect in effects)
        case Split(rows=rows, columns=columns):
            return bool(rows.ndim == columns.ndim == 1)
        case EncodedFeatures(present=present):
            return bool(present.dtype == np.bool_)
    return True
