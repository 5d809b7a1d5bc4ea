import gc
import os
from collections import Counter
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


# To stay within ten minutes, only every third case of these runs without --all, from the second.
SLOW = {
    "test_a_fit_equals_that_of_one_machine_and_verifies",
    "test_a_huge_shape_is_refused_or_never_formed",
    "test_a_model_with_wrong_contents_answers_or_is_refused",
    "test_a_terminal_gets_progress_and_a_table_of_harmless_text",
    "test_an_update_keeps_the_deadline",
    "test_another_hash_seed_writes_the_same_files",
    "test_another_process_and_hash_seed_write_the_same_file",
    "test_any_deadline_is_kept_and_leaves_a_sound_model",
    "test_automatic_settings_give_calibrated_probabilities",
    "test_ctrl_c_leaves_the_old_model",
    "test_every_form_learns_survives_saving_and_verifies",
    "test_every_kind_shows_its_plots_and_fits_a_phone",
    "test_every_loss_learns_survives_saving_and_verifies",
    "test_every_penalty_completes_survives_saving_and_verifies",
    "test_every_penalty_learns_survives_saving_and_verifies",
    "test_it_runs_where_no_cache_can_be_written",
    "test_it_works_in_a_parallel_grid_search_and_survives_pickling",
    "test_the_command_goes_on_after_being_killed",
    "test_the_demo_says_that_its_shop_is_generated",
}


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="run every case of the slow tests")


def pytest_collection_modifyitems(config, items):
    seen = Counter()
    for item in [] if config.getoption("--all") else items:
        if (name := item.originalname) in SLOW:
            seen[name] += 1
            if seen[name] % 3 != 2:
                item.add_marker(pytest.mark.skip(reason="slow; `make test-all` runs it"))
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
