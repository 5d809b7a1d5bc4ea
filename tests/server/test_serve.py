"""`coembed serve` as a process, asked over loopback."""

import json
import re
import shutil
import signal
import socket
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import polars as pl
import psutil
import pytest
from jsonschema import Draft202012Validator
from running import running, until, version_of

from coembed import CoembedWarning, Recommender, load
from coembed.cli.main import run
from coembed.server import questions
from coembed.server.supervisor import warn_if_open

FIXTURES = Path(__file__).parents[1] / "fixtures"
TOKEN = "s3cret-t0ken"
BEANS, FILTERS = "coffee/grinder", "coffee/filters"
GOOD = {
    "/recommend": {"user": "u1"},
    "/similar": {"item": BEANS},
    "/basket": {"items": [BEANS]},
    "/explain": {"user": "u1", "item": BEANS},
    "/predict": {"rows": [{"customer": "u1", "product": BEANS}]},
}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It reads Linux's process tables.")


@pytest.fixture(scope="module")
def models(shop, tmp_path_factory):
    """Three files that answer differently, by their content."""
    folder, found = tmp_path_factory.mktemp("models"), {}
    ids = shop["product"].unique().sort()
    catalog = pl.DataFrame({"product": ids}).with_columns(
        aisle=ids.str.replace("/.*", ""), price=ids.str.len_chars()
    )
    for lam in (8, 12, 16):
        fitted = Recommender(lam=lam, item_to_item=0.5).fit(shop, catalog=catalog)
        fitted.save(path := folder / str(lam))
        found[path.read_bytes()] = load(path)
    return found


@pytest.fixture(scope="module")
def started(models, tmp_path_factory):
    with running(tmp_path_factory.mktemp("server"), next(iter(models)), 2, TOKEN) as server:
        yield server
    assert TOKEN not in server.log
    assert "Traceback" not in server.log


@pytest.fixture
def server(started, models):
    started.use(next(iter(models)))
    return started


@pytest.fixture
def model(models):
    return next(iter(models.values()))


def listed(table, column="item"):
    scores = (pytest.approx(score, abs=1e-5) for score in table["score"])
    return [{"item": i, "score": s} for i, s in zip(table[column], scores, strict=True)]


def test_answers_are_the_estimators(server, model):
    for body, expected in (
        ({"user": "u1"}, model.recommend("u1")),
        ({"user": "u1", "k": 3, "block": None}, model.recommend("u1", 3)),
        ({"history": [BEANS, FILTERS]}, model.recommend(history=[BEANS, FILTERS])),
        ({"user": "u9", "history": [BEANS]}, model.recommend("u9", history=[BEANS])),
        ({"user": "new", "history": [BEANS]}, model.recommend(history=[BEANS])),
        ({"user": "u1", "exclude_seen": False}, model.recommend("u1", exclude_seen=False)),
    ):
        assert server.ask("/recommend", body).json == {"items": listed(expected), "fallback": False}
    near = listed(model.similar_items(BEANS, 4), "similar_item")
    assert server.ask("/similar", {"item": BEANS, "k": 4}).json["items"] == near
    reply = server.ask("/explain", GOOD["/explain"]).json
    assert [part["item"] for part in reply["items"]] == list(model.explain("u1", BEANS)["name"])
    assert reply["score"] == pytest.approx(model.score_pairs([("u1", BEANS)])[0], abs=1e-5)
    (row,) = server.ask("/predict", GOOD["/predict"]).json["rows"]
    assert row["score"] == pytest.approx(reply["score"], abs=1e-5)


def test_rules_mean_what_they_do_in_python(server, model):
    questions = {
        "/recommend": (partial(model.recommend, "u1"), "item"),
        "/similar": (partial(model.similar_items, BEANS), "similar_item"),
        "/basket": (partial(model.complete_basket, [BEANS]), "item"),
    }
    for path, (ask, column) in questions.items():
        plain = server.ask(path, GOOD[path]).json["items"]
        assert plain == listed(ask(), column)
        for rule in (
            {"allow": [FILTERS, "music/capo"]},
            {"block": [plain[0]["item"]]},
            {"where": {"aisle": ["music", "garden"], "price": {"max": 12}}},
            {"where": {"aisle": {"not": plain[0]["item"].partition("/")[0]}}},
            {"per_group": {"aisle": 1}},
            {"boost": {"music/capo": 5}},
            {"boost": "price"},
            {"diversity": 0.9},
            {"reserve": {"slots": 3, "where": {"price": {"min": 19}}}},
        ):
            items = server.ask(path, GOOD[path] | rule).json["items"]
            assert plain != items == listed(ask(**rule), column), rule
        reply = server.ask(path, GOOD[path] | {"where": {"colour": "red"}})
        assert (reply.status, "'colour'" in reply.json["error"]) == (422, True)


def test_the_guides_requests_get_replies_like_those_shown(server):
    def form(value):
        if isinstance(value, dict):
            return {key: form(each) for key, each in value.items()}
        return list(map(form, value)) if isinstance(value, list) else type(value)

    guide = (FIXTURES.parents[1] / "docs" / "serving.md").read_text("utf-8")
    shown = re.findall(r"^\$ curl localhost:8000(/\w+) -d '(.*)'\n(.*)", guide, re.M)
    assert len(shown) == guide.count("$ curl") > 0
    for path, body, reply in shown:
        assert form(server.ask(path, body.encode()).json) == form(json.loads(reply))


def test_a_stranger_gets_the_flagged_fallback(server, model):
    with pytest.warns(CoembedWarning):
        popular = listed(model.recommend("stranger"))
    before = server.metric("coembed_fallbacks_total", route="/recommend")
    for body in ({"user": "stranger"}, {"history": []}, {"history": ["no such item"]}):
        reply = server.ask("/recommend", body).json
        assert (reply["items"], reply["fallback"]) == (popular, True)
    assert server.metric("coembed_fallbacks_total", route="/recommend") == before + 3
    assert server.ask("/explain", {"user": "stranger", "item": BEANS}).json["fallback"]
    assert server.ask("/similar", {"item": "no such item"}).json["fallback"]


def test_an_id_is_never_a_file_a_label_or_a_line_of_the_log(server, tmp_path):
    (file := tmp_path / "users.csv").write_text("customer\nu1\n")
    for user in (str(file), "\x1b[31mred\nline"):
        assert server.ask("/recommend", {"user": user}).json["fallback"]
    assert server.ask("/u1-went-here").status == 404
    for text in (server.log, server.ask("/metrics").body.decode()):
        assert not any(word in text for word in ("users.csv", "\x1b", "went-here"))


def test_the_model_is_described(server, models, model):
    about = server.ask("/model").json
    assert about["version"] == version_of(next(iter(models)))
    assert (about["estimator"], about["n_items"]) == ("Recommender", len(model.item_ids_))
    assert (about["status"], about["gap"]) == ("optimal", model.certificate_.gap)


def test_every_route_but_health_wants_the_token(server):
    paths = server.ask("/openapi.json").json["paths"]
    assert set(paths) == {*GOOD, "/health", "/model", "/metrics", "/openapi.json"}
    assert server.ask("/health", method="HEAD", headers={}).status == 200
    wrong = ["", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"]
    for path in [*paths, "/docs", "/health/"]:
        for headers in [{}, *({"Authorization": each} for each in wrong)]:
            reply = server.ask(path, GOOD.get(path), headers=headers)
            assert reply.status == (200 if path == "/health" else 401), (path, headers)
            assert path == "/health" or "Bearer" in reply.json["error"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b'{"user": "u1"', 400, "Send one JSON object"),
        (b"", 400, "Send one JSON object"),
        (b'{"user": "\xff"}', 400, "UTF-8"),
        (b'{"user": "\\ud800"}', 400, "Send one JSON object"),
        (b'{"user": ' + b"[" * 100_000, 400, "Send one JSON object"),
        (b'["u1"]', 422, "no object"),
        ({}, 422, "Give user, history or both"),
        ({"user": "u1", "per_brand": 2}, 422, "'per_brand' is no field or rule"),
        ({"user": "u1", "catalog": "items.csv"}, 422, "'catalog' is no field"),
        ({"user": "u1", "k": questions.MAX_K + 1}, 422, "from 1 to 1,000"),
        ({"user": "u1", "diversity": float("nan")}, 422, "from 0 to 1"),
        ({"history": [BEANS] * (questions.MAX_HISTORY + 1)}, 422, "at most 10,000"),
        (b" " * (questions.MAX_BODY_BYTES + 1), 413, "limit of 8 MB"),
        ((b" " * 1_000_000,) * 9, 413, "limit of 8 MB"),  # In chunks, with no length.
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_gets_cause_and_remedy(started, body, status, words):
    reply = started.ask("/recommend", body)
    assert (reply.status, list(reply.json)) == (status, ["error"])
    assert words in reply.json["error"]


def test_requests_at_the_limits_are_answered(server, model):
    body = {"history": [BEANS] * questions.MAX_HISTORY, "k": questions.MAX_K}
    padded = json.dumps(body).encode().ljust(questions.MAX_BODY_BYTES)
    assert len(server.ask("/recommend", padded).json["items"]) == len(model.item_ids_) - 1
    assert server.ask("/recommend").json == {
        "error": "/recommend does not take this method. Use POST."
    }


def test_no_value_in_any_field_of_the_schema_gives_a_500(server):
    schema = server.ask("/openapi.json").json
    plain = [None, True, 0, -1, 2, 0.5, 1e300, 2**63, 10**40, "", "\0", "é" * 3000, BEANS, [], {}]
    keys = (BEANS, "aisle", "price", "slots")
    nested = [*([each] for each in plain), [1, "a"], *({k: v} for k in keys for v in plain)]
    nested += [{"price": {end: each}} for end in ("min", "not", "most") for each in plain]
    nested += [{"slots": 2, "where": {"aisle": each}} for each in plain]
    statuses, tried, checked = Counter(), set(), set()

    def validator(part):
        return Draft202012Validator(part["content"]["application/json"]["schema"] | schema)

    with closing(server.connect()) as connection:
        for path, good in GOOD.items():
            route = schema["paths"][path]["post"]
            asking, replying = validator(route["requestBody"]), route["responses"]
            name = asking.schema["$ref"].rpartition("/")[2]
            for field, form in schema["components"]["schemas"][name]["properties"].items():
                goes_deeper = field not in tried and re.search("array|object", str(form))
                values = plain + nested if goes_deeper else plain
                tried.add(field)
                for body in (good | {field: value} for value in values):
                    reply = server.ask(path, body, over=connection)
                    statuses[reply.status] += 1
                    assert reply.status in (200, 422), (path, body)
                    assert reply.status == 422 or asking.is_valid(body), (path, body)
                    if reply.body not in checked:
                        checked.add(reply.body)
                        promised = replying["200" if reply.status == 200 else "4XX"]
                        validator(promised).validate(reply.json)
    assert min(statuses[200], statuses[422]) > 50


def test_ten_reloads_under_load_fail_no_request_mix_no_models_and_keep_no_memory(server, models):
    users, contents = [f"u{n}" for n in range(1, 17)], list(models)
    expected = {
        (version_of(content), user): listed(model.recommend(user, 3))
        for content, model in models.items()
        for user in users
    }
    workers = [psutil.Process(pid) for pid in server.workers()]
    permits, done, footprints = threading.Semaphore(0), threading.Semaphore(0), []

    def client(user):
        seen = Counter()
        with closing(server.connect()) as connection:
            for _ in range(625):
                permits.acquire(timeout=120)
                try:
                    reply = server.ask("/recommend", {"user": user, "k": 3}, over=connection)
                finally:
                    done.release()
                seen[user, reply.status, reply.headers.get("coembed-model"), reply.body] += 1
        return seen

    def footprint():
        return [(each.memory_full_info().uss, each.num_fds()) for each in workers]

    counted = server.metric("coembed_requests_total", route="/recommend", status="200")
    reloads = server.metric("coembed_reloads_total", result="loaded")
    with ThreadPoolExecutor(17) as pool:
        clients = [pool.submit(client, user) for user in users]
        for turn in range(10):
            # Every other file comes by `cp`. The requests are spread until the reload is done.
            content, left = contents[(turn + 1) % 3], 1000
            if turn % 2:
                server.path.write_bytes(content)
            reload = pool.submit(server.wait_for if turn % 2 else server.use, content)
            while left:
                batch = left if reload.done() else min(left - 1, 40)
                permits.release(batch) if batch else reload.result()
                for _ in range(batch):
                    assert done.acquire(timeout=120)
                left -= batch
            reload.result()
            footprints.append(footprint())
        seen = sum((each.result() for each in clients), Counter())
    assert sum(seen.values()) == 10_000
    assert {version for _, _, version, _ in seen} == set(map(version_of, contents))
    for user, status, version, body in seen:
        assert (status, json.loads(body)["items"]) == (200, expected[version, user])
    for (before, files_before), (after, files_after) in zip(*footprints[1::7], strict=True):
        assert after < before + 2_000_000
        assert files_after <= files_before + 1
    now = server.metric("coembed_requests_total", route="/recommend", status="200")
    assert now == counted + 10_000
    assert server.metric("coembed_reloads_total", result="loaded") == reloads + 10
    (copy,) = server.temporary.glob("*/*.coembed")
    for worker in workers:  # Each maps the one copy, shares all its pages, and holds no older one.
        (mapped,) = (each for each in worker.memory_maps() if ".coembed" in each.path)
        assert (mapped.path, mapped.anonymous) == (str(copy), 0)
        assert mapped.shared_clean + mapped.shared_dirty > 0


def test_a_damaged_file_and_a_killed_worker_leave_the_old_model_answering(server, models):
    good, other, _ = models
    answer = server.ask("/recommend", {"user": "u1"}).json
    counted = server.metric("coembed_requests_total", route="/recommend")
    server.path.write_bytes(other[: len(other) // 2])  # In place, as a `cp` that was cut short.
    assert "damaged or cut short" in until(lambda: server.ask("/model").json["refusal"], "refusal")
    assert f"Keeping model {version_of(good)}. {server.path}: " in server.log
    assert server.metric("coembed_model_refused") == 1

    killed, survivor = server.workers()
    psutil.Process(killed).kill()
    until(lambda: len(server.workers().keys() - {killed, survivor}) == 1, "a new worker")
    psutil.Process(survivor).suspend()  # So that the new one has to answer.
    try:
        reply = server.ask("/recommend", {"user": "u1"})
        assert server.metric("coembed_requests_total", route="/recommend") == counted + 1
    finally:
        psutil.Process(survivor).resume()
    assert (reply.json, reply.version) == (answer, version_of(good))
    assert server.metric("coembed_worker_starts_total") == 3

    server.use(other)
    assert server.ask("/model").json["refusal"] is None


def test_sigterm_finishes_open_requests_and_leaves_nothing_behind(server):
    # This ends the server that the tests above share.
    with closing(server.connect()) as connection:
        children = psutil.Process(server.process.pid).children()
        body = json.dumps({"user": "u1"}).encode()
        connection.putrequest("POST", "/recommend")
        connection.putheader("Content-Length", len(body))
        connection.putheader("Authorization", f"Bearer {TOKEN}")
        connection.putheader("Expect", "100-continue")
        connection.endheaders()
        assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")  # The request is open.
        server.process.send_signal(signal.SIGTERM)
        until(lambda: not server.listens(), "the port to close")
        connection.send(body)
        assert len(json.load(connection.getresponse())["items"]) == 10
        assert server.process.wait(60) == 0
    until(lambda: all(map(has_ended, children)), "the workers to end")
    assert list(server.temporary.iterdir()) == []


def test_workers_do_not_outlive_a_killed_parent(models, tmp_path):
    with running(tmp_path, next(iter(models))) as server:
        children = psutil.Process(server.process.pid).children()
        assert server.ask("/model").status == 200  # With no token set, none is wanted.
        server.process.kill()
        until(lambda: all(map(has_ended, children)), "the workers to end")
    assert list(server.temporary.iterdir()) == []


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_what_cannot_be_served_is_refused_at_once(tmp_path, capsys):
    shutil.copy(FIXTURES / "recommender-format-1.coembed", good := tmp_path / "good")
    (cut := tmp_path / "cut").write_bytes(good.read_bytes()[:-40])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in (
            ([tmp_path / "absent", "--port", 0], "No such file"),
            ([tmp_path, "--port", 0], "this is not a file"),
            ([cut, "--port", 0], f"{cut}: the model file is damaged"),
            ([good, "--port", taken.getsockname()[1]], "Choose another --host or --port"),
            ([good, "--host", ""], "--host is empty"),
        ):
            assert run(["serve", *map(str, arguments)]) == 2
            assert words in capsys.readouterr().err


def test_an_address_beyond_loopback_warns_unless_there_is_a_token():
    for address in ("0.0.0.0", "::", "192.0.2.1"):
        with pytest.warns(CoembedWarning, match="Set COEMBED_TOKEN"):
            warn_if_open(address, "")
        warn_if_open(address, TOKEN)
    for address in ("127.0.0.1", "::1"):
        warn_if_open(address, "")
