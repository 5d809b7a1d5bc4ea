import os
from pathlib import Path

import pytest
from hypothesis import settings

from coembed import Recommender
from coembed.data.shop import generate_shop

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
