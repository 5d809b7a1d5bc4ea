"""What fitting and updating have in common: saying how it goes, and saving the model."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from coembed.cli.saved import summary_of
from coembed.cli.summary import print_race, print_summary
from coembed.cli.terminal import busy, note
from coembed.core.certificate import Progress
from coembed.core.text import columns_sentence, data_log, some_names

_LOG_SECONDS = 10.0  # How often a log that is no terminal hears of a long fit.


def with_progress(
    done: str, verbose: bool, work: Callable[..., Any], *data: Any, **further: Any
) -> list[str]:
    """Call `work`, which takes a callback as `progress`. Return what it said of its data."""
    began = logged = time.monotonic()
    said, level = list[str](), data_log.level

    def heard(record: logging.LogRecord) -> bool:
        said.append(record.getMessage())
        note(said[-1])
        return False  # No handler repeats it.

    with busy("reading and starting (the first fit also compiles its kernels)") as show:

        def report(step: Progress) -> None:
            nonlocal logged
            if verbose or (show is None and time.monotonic() > logged + _LOG_SECONDS):
                logged = time.monotonic()
                note(str(step))
            if show is not None:
                show(step)

        data_log.setLevel(logging.INFO)
        data_log.addFilter(heard)
        try:
            work(*data, **further, progress=report)
        finally:
            data_log.removeFilter(heard)
            data_log.setLevel(level)
    note(f"{done} in {time.monotonic() - began:.1f} s.")
    return said


def finish(model: Any, output: Path, as_json: bool, said: Sequence[str] = (), **form: Any) -> None:
    """Save the model and describe it. What was `said` of its columns is not said again."""
    summary = summary_of(model).describe()
    if columns := summary.get("columns"):
        sentence = columns_sentence(columns, summary.get("unused_columns") or [])
        if sentence not in said:
            note(sentence)
    kinds = getattr(model, "feature_types_", {})
    for kind in dict.fromkeys(kinds.values()):
        note(f"Columns taken as {kind}: {some_names([n for n in kinds if kinds[n] == kind], 8)}.")
    model.save(output, **form)
    note(f"Wrote {output}.")
    noted = () if as_json else ("columns", "unused_columns")
    print_summary({name: value for name, value in summary.items() if name not in noted}, as_json)
    if not as_json:
        print_race(model)
