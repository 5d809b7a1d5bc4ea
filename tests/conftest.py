import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from coembed import Recommender
from coembed.data.shop import generate_shop

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Workers take whole files in this order, and then all the others.
EARLY = [
    # It compiles most kernels. Meanwhile the other workers get tests that need few or none, so
    # that they find the kernels in the cache instead of compiling them too.
    "solvers/test_bounds.py",
    "test_reference.py",
    "io/",
    "tables/",
    "solvers/test_tensor_solvers.py",
    "tasks/tensors/",
    # Long files, which would leave one worker running alone at the end.
    "cluster/",
    "test_docs.py",
    "tasks/",
    "training/",
    "cli/",
    "estimators/",
    "report/",
]


def pytest_collection_modifyitems(items):
    prefixes = [f"tests/{prefix}" for prefix in EARLY] + [""]
    items.sort(key=lambda item: [*map(item.nodeid.startswith, prefixes)].index(True))
    gc.freeze()  # Or every full collection would walk through all the libraries just imported.


@pytest.fixture(scope="session")
def shop():
    return generate_shop(n_customers=200)


@pytest.fixture(scope="session")
def shop_model(shop):
    return Recommender(lam=8, frequency_exponent=0.25).fit(shop)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("COEMBED_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "ml-100k").is_dir():
        pytest.skip("the public data sets are not bundled; set COEMBED_DATA to their folder")
    return folder
