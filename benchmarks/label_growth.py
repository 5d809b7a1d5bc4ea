"""How a tagger's time and memory grow with its rows and labels, on generated data."""

import time
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks.peers import THREADS
from benchmarks.processes import gigabytes, in_new_process, peak_bytes
from benchmarks.results import Table
from coembed import MultiLabelClassifier

_SIZES = (50_000, 10_000), (150_000, 30_000)
_N_FEATURES, _N_ASKED = 100_000, 5000


def _generated(n_rows: int, n_labels: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Draw three labels for each row, two words of each label's ten, and 24 by Zipf's law."""
    random = np.random.default_rng(0)
    labels = (n_labels * random.random((n_rows, 3)) ** 2).astype(int)
    own = random.integers(_N_FEATURES, size=(n_labels, 10))
    telling = own[labels.repeat(2, axis=1), random.integers(10, size=(n_rows, 6))]
    words = np.hstack([telling, (_N_FEATURES ** random.random((n_rows, 24))).astype(int)])

    def counts(columns: np.ndarray, width: int) -> sparse.csr_array:
        cells = np.arange(n_rows).repeat(columns.shape[1]), columns.ravel()
        return sparse.csr_array((np.ones(columns.size), cells), (n_rows, width))

    rows = TfidfTransformer().fit_transform(counts(words, _N_FEATURES))
    return sparse.csr_array(rows), counts(labels, n_labels).sign()


def _row(n_rows: int, n_labels: int) -> dict[str, str]:
    rows, labels = _generated(n_rows + _N_ASKED, n_labels)
    model = MultiLabelClassifier(lam=0.5, per_label=True, n_jobs=THREADS)
    model.fit(rows[:200], labels[:200, :50])  # Compiles.
    began = time.process_time()
    model.fit(rows[:n_rows], labels[:n_rows])
    fitted = time.process_time()
    model.predict_labels(rows[n_rows:], k=5)
    return {
        "Rows": f"{n_rows:,}",
        "Labels": f"{n_labels:,}",
        "One fit, CPU seconds": f"{fitted - began:.0f}",
        "Result": f"rank {model.rank_}, `{model.certificate_.status}`",
        "Best 5, ms a row": f"{1000 * (time.process_time() - fitted) / _N_ASKED:.2f}",
        "Peak memory": gigabytes(peak_bytes()),
    }


def run(_: Path) -> dict[str, Table]:
    """Return the table."""
    return {"label-growth": [in_new_process(_row, *size) for size in _SIZES]}
