"""A classifier's rows with a batch added."""

from dataclasses import replace
from typing import Any

from coembed.core.certificate import ProgressCallback
from coembed.data.example_reader import read_examples
from coembed.tables.table import NoRows
from coembed.tasks.multilabel.dataset import TrainingData
from coembed.tasks.multilabel.fitted import FittedLabels
from coembed.tasks.multilabel.labelled_rows import LabelledRows
from coembed.tasks.multilabel.task import LabelTask
from coembed.training.batches import Batch, cannot_append, warn_of_empty_batch, with_batch
from coembed.training.driver import refit
from coembed.training.parameters import Arguments


def update(
    fitted: FittedLabels, batch: Batch, weights: Any, arguments: Arguments, report: ProgressCallback
) -> FittedLabels:
    """Refit with `batch`, whose features are those of the labels. An empty one changes nothing."""
    weights, batches = fitted.columns.weight if weights is None else weights, tuple[str, ...]()
    known = (
        fitted.columns,
        list(fitted.encoder.kinds),
        fitted.label_names,
        fitted.encoder.text_column,
    )
    try:
        examples, labels, columns = read_examples(batch.rows, batch.labels, weights, *known)
    except NoRows:
        if batch.is_whole:
            raise
        warn_of_empty_batch(batch.name)
        return fitted
    if batch.is_whole:
        texts = [code for code in fitted.encoder.columns or () if code.kind == "text"]
        examples = replace(examples, codes=texts)  # The tokeniser stays.
    elif fitted.training_rows is None:
        similar = fitted.record.settings.kernel == "precomputed"
        raise cannot_append("has similarities for rows") if similar else cannot_append()
    else:
        new = LabelledRows.of(examples, labels, fitted.encoder, own=False)
        batches = with_batch(fitted.batches, new.digest, "new_rows", batch.allow_repeat)
        both = fitted.training_rows.followed_by(new)
        examples = replace(both.rows.examples("X"), weights=both.weights)
        labels, columns = both.labels, fitted.columns
        arguments = replace(arguments, feature_types=both.rows.kinds)
    data = TrainingData(examples, labels, columns, batch.features, None, batches=batches)
    return refit(LabelTask(data, arguments, fitted), fitted.record, report)
