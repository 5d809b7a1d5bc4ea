"""Text in any script, and lists in any spelling, as features and as labels."""

# ruff: noqa: RUF001
import json
import random
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from coembed import DataWarning, InputError, MultiLabelClassifier, Recommender, load
from coembed.features.encoder import Encoder
from coembed.storage.model_file import read_model, write_model
from coembed.tables.column_code import ColumnCode
from coembed.tables.examples import Examples
from coembed.tables.labels import labels_of
from coembed.tables.lists import read_list
from coembed.tables.table import Table
from coembed.tables.tokens import tokens_of


def tokens(*cells, version=2):
    return list(tokens_of(pl.Series(cells, dtype=pl.String), version))


def examples(frame):
    return Examples(Table.of_frame(frame, "X"))


def encoder_of(frame, **kinds):
    return Encoder.of(examples(frame), True, kinds, None)


@pytest.mark.parametrize(
    "word", ["किताब", "தமிழ்", "كَتَبَ", "שָׁלוֹם", "می\u200cخواهم", "ශ්\u200dරී", "tiếng", "বাংলা"]
)
def test_a_word_keeps_its_marks_however_it_is_composed(word):
    whole = unicodedata.normalize("NFC", word)
    assert tokens(f"({unicodedata.normalize('NFD', word)}), ok") == [[whole, "ok"]]


def test_scripts_without_spaces_give_ngrams_beside_other_words():
    assert tokens("买iPhone手机。", "ｶﾒ ＯＫ", "학교에", "น้ำ 42") == [
        ["iphone", "买", "手", "机", "手机"],
        ["ok", "カ", "メ", "カメ"],
        ["학", "교", "에", "학교", "교에"],
        ["42", "น้", "้ำ", "น้ำ"],
    ]


def test_english_is_cut_as_scikit_learn_cuts_it():
    chance = random.Random(0)
    pieces = [*"aeTZ019_-'.,;\n\t é½²™\u2019ñ\U0001f600", "❤\ufe0f", "1\ufe0f\u20e3 "]
    cells = ["".join(chance.choices(pieces, k=30)) for _ in range(500)]
    wanted = list(map(CountVectorizer().build_analyzer(), cells))
    assert tokens(*cells) == tokens(*cells, version=1) == wanted


def test_any_text_gives_tokens_that_ignore_composition():
    chance = random.Random(1)
    codes = [*range(0x1900), *range(0x2000, 0x2070), *range(0x3000, 0x3200), 0xAC00, 0x20000]
    cells = ["".join(map(chr, chance.choices(codes, k=12))) for _ in range(1000)]
    found = tokens(*cells)
    assert found == tokens(*(unicodedata.normalize("NFD", cell) for cell in cells))
    assert all(token.split() == [token] for row in found for token in row)


TOPICS = {
    "hindi": ("दिन", "दान", "आज कल यह वह और नया बहुत", " "),
    "japanese": ("さくら", "テレビ", "今日は 昨日の です ました とても 見る 好き", ""),
    "korean": ("축구", "은행", "오늘 어제 에서 에는 좋다 간다 보다", ""),
    "thai": ("หุ้น", "กีฬา", "วันนี้ มาก ดี ข่าว ใหม่ ชอบ ดู", ""),
    "lao": ("ເງິນ", "ກິລາ", "ມື້ນີ້ ຫຼາຍ ດີ ຂ່າວ ໃໝ່ ມັກ ເບິ່ງ", ""),
    "khmer": ("លុយ", "កីឡា", "ថ្ងៃនេះ ណាស់ ល្អ ថ្មី មើល ចង់ ខ្ញុំ", ""),
    "burmese": ("ငွေ", "ဘောလုံး", "ဒီနေ့ ကောင်း သတင်း အသစ် ကြည့် အရမ်း မနက်", ""),
}


def posts(script):
    *topics, fillers, joiner = TOPICS[script]
    words = fillers.split()
    rows = [(joiner.join([a, t, b]), t) for a in words for b in words for t in topics]
    return pl.DataFrame(rows, ["post", "label"], orient="row")


@pytest.mark.parametrize("script", TOPICS)
def test_text_is_recognised_and_learned_in_any_script(script):
    table = posts(script)
    model = MultiLabelClassifier(lam=0.3).fit(table[:70])
    assert model.feature_types_ == {"post": "text"}
    assert model.score(table[70:]) == 1


def test_the_features_of_items_are_read_alike():
    table = posts("thai").with_row_index("item").drop("label")
    table = table.with_columns(tags=pl.Series(["['a' 'b']", "['b']"] * 49))
    pairs = [(k % 7, k) for k in range(98)]
    model = Recommender(lam=1).fit(pairs, item_features=table)
    assert model.feature_types_ == {"post": "text", "tags": "list"}


@pytest.mark.parametrize("replace", [False, True])
def test_a_file_that_names_no_tokeniser_keeps_the_first(replace, tmp_path):
    table, path = posts("hindi"), tmp_path / "model"
    english = table.with_columns(post=pl.format("a note on item{}", pl.int_range(pl.len())))
    MultiLabelClassifier(lam=0.3).fit(english).save(path)
    header, arrays = read_model(path)
    assert header["encoder"]["columns"][0].pop("version") == 2
    write_model(path, header, arrays)
    load(path).update(table, replace=replace).save(path)
    (code,) = read_model(path)[0]["encoder"]["columns"]
    assert (code["version"], "बह" in code["terms"], "बहुत" in code["terms"]) == (1, True, False)
    assert load(path).verify(table if replace else pl.concat([english, table]))


def quoted(entry):
    return '"' + entry.replace("\\", "\\\\").replace('"', '\\"') + '"'


def as_postgres(row):
    return "{" + ",".join(e if e.isalnum() else quoted(e) for e in row) + "}"


WRITERS = {
    "list": str,
    "tuple": lambda row: str(tuple(row)),
    "set": lambda row: str(set(row)),
    "frozenset": lambda row: str(frozenset(row)),
    "json": json.dumps,
    "compact json": lambda row: json.dumps(row, ensure_ascii=False, separators=(",", ":")),
    "numpy": lambda row: str(np.array(row)),
    "numpy repr": lambda row: repr(np.array(row, object)),
    "numpy scalars": lambda row: str(list(np.array(row))),
    "postgres": as_postgres,
    "r": lambda row: f"c({', '.join(map(quoted, row))})" if row else "character(0)",
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_list_is_read_as_its_writer_wrote_it(writer):
    chance, letters = random.Random(0), "ab1 ,;'\"\\[](){}\n\x7fé中\U0001f600"
    for _ in range(300):
        entries = (
            "".join(chance.choices(letters, k=5)).strip() for _ in range(chance.randrange(15))
        )
        row = sorted(set(entries) - {""})
        assert sorted(read_list(WRITERS[writer](row))) == row


@pytest.mark.parametrize(
    ("cell", "entries"),
    [
        ("[New York, it's, C (language), null]", ["New York", "it's", "C (language)"]),
        ("[ 1 20  3]", ["1", "20", "3"]),
        ("[np.int64(1), np.int64(2)]", ["1", "2"]),
        ("{NULL}", []),
        ('c("a", NA)', ["a"]),
        ("[('a', 1), ('b', 2)]", ["('a', 1)", "('b', 2)"]),
        *((cell, None) for cell in ("(none)", "(0, 10]", "[a]|[b]", "{'a': 0}", "['a', 'b]")),
        (str(np.arange(2000)), None),
    ],
)
def test_particular_cells(cell, entries):
    assert read_list(cell) == entries


def test_any_cells_give_labels_or_an_input_error():
    chance, n_read = random.Random(0), 0
    pieces = [*"[](){}'\"\\,; a1.:\0", "c(", "np.str_(", "\\ud83d", "\\U00099999", "None", "..."]
    for _ in range(300):
        start, end = chance.choice(["[]", "{}", "()", ("c(", ")"), ("", "")])
        cells = [start + "".join(chance.choices(pieces, k=chance.randrange(6))) + end for _ in "ab"]
        try:
            n_read += labels_of(cells, chance.choice([None, "|"])).marks.shape[0] == 2
        except (InputError, DataWarning):
            continue
    assert 50 < n_read < 300


ROWS = [["jazz", "new wave"], ["jazz"], [], ["folk", "jazz", "new wave"], ["folk"]] * 2
SPELLINGS = {
    **WRITERS,
    "spark": lambda row: f"[{', '.join(row)}]",
    "r, bare": lambda row: row[0] if len(row) == 1 else WRITERS["r"](row),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_labels_and_features(spelling):
    cells = list(map(SPELLINGS[spelling], ROWS))
    labels, wanted = labels_of(cells, None), labels_of(ROWS, None)
    assert labels.classes.tolist() == ["folk", "jazz", "new wave"]
    assert np.array_equal(labels.signs(), wanted.signs())
    spelled, nested = pl.DataFrame({"genres": cells}), pl.DataFrame({"genres": ROWS})
    encoded = encoder_of(nested).encode(examples(nested), "")
    for frame in (spelled, nested):
        assert np.array_equal(encoder_of(frame).encode(examples(spelled), ""), encoded)


@pytest.mark.parametrize(
    "cells",
    [
        ["folk jazz", "folk", "jazz pop", "pop"],
        ["folk jazz", "jazz pop", "folk pop"],
        ["[folk jazz]", "[folk]", "[jazz]"],
        ["[folk|jazz]", "[folk]"],
        ["[folk, jazz]", "folk", "pop", "soul"],
        ["folk\njazz", "folk", "jazz"],
        ["体育、财经", "体育"],
    ],
)
def test_what_could_be_several_labels_is_refused(cells):
    with pytest.raises(InputError, match=r"one label or several.*label_separator"):
        labels_of(cells, None)


@pytest.mark.parametrize(
    "cells", [["folk jazz", "jazz", "folk pop", "pop"], ["folk/jazz", "folk", "jazz"]]
)
def test_recurring_words_that_keep_their_order_are_flagged(cells):
    with pytest.warns(DataWarning, match=r"one label or several.*taken for one"):
        assert labels_of(cells, None).single


@pytest.mark.parametrize(
    "cells",
    [
        ["New York", "New Jersey", "York", "Jersey", "Los Angeles"],
        ["science fiction", "fiction", "historical fiction", "history"],
        ["strongly agree", "agree", "disagree", "strongly disagree"],
        ["red apple", "green apple", "red pear", "green pear"],
        ["sport", "sport/golf", "sport/tennis", "N/A"],
        ["[0,10]", "(10,20]", "(20,30]"],
        ["(none)", "(other)"],
    ],
)
def test_names_of_several_words_stay_whole(cells):
    labels = labels_of(cells, None)
    assert (labels.single, labels.classes.tolist()) == (True, sorted(cells))


def test_known_labels_and_a_separator_settle_a_doubt():
    cells = ["folk jazz", "folk", "jazz"]
    assert labels_of(cells, None, known=cells).single
    assert labels_of([f"[{cell}]" for cell in cells], " ").classes.tolist() == ["folk", "jazz"]
    with pytest.warns(DataWarning, match="one label or several"):
        labels_of(cells[:1], None, known=cells[1:])


def test_one_broken_list_is_pointed_at():
    cells = ["['a']", "['a', 'b']", "['b'", "[]"]
    with pytest.raises(InputError, match=r"row 2.*is no list"):
        labels_of(cells, None)
    with pytest.raises(InputError, match=r"row 2.*is no list"):
        encoder_of(pl.DataFrame({"genres": cells}))


def test_an_update_keeps_the_separator_and_takes_other_spellings():
    table = pl.DataFrame({"genres": ["a|b", "b"] * 2, "label": [*"xxyy"]})
    more = pl.DataFrame({"genres": [["c"], ["a;d"]] * 20, "label": [*"xy"] * 20})
    model = MultiLabelClassifier(lam=0.1).fit(table).update(more)
    cells = pl.DataFrame({"genres": ["a|b", "['b' 'a']", "c", "['a;d']"]})
    scores = model.decision_function(cells)
    assert scores[0] == scores[1]
    assert scores[2] < 0 < scores[3]


def test_whole_numbers_that_name_things_are_no_quantities():
    n = np.arange(24)
    columns = {"row": n + 1, "__index_level_0__": 2 * n, "shop_id": n % 3, "zip": 10115 + n % 2}
    columns |= {"size": pd.Categorical(n % 4), "wait": pd.to_timedelta(n**2, "h"), "age": n % 7}
    frame = pd.DataFrame(columns)
    encoder = encoder_of(frame)
    assert list(encoder.kinds.values()) == 2 * ["ignore"] + 3 * ["category"] + 2 * ["number"]
    as_floats = frame.astype({"shop_id": float})
    assert np.array_equal(*(encoder.encode(examples(each), "") for each in (frame, as_floats)))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (list(range(24)), "counts the rows"),
        (["01/02/2024", "03/04/2024"] * 12, "not read as dates"),
        ([[k + 0.5, k + 0.25] for k in range(24)], "holds vectors"),
        ([f"({k}.5, 3.{k}1)" for k in range(24)], "holds vectors"),
        ([{"a": 1}] * 24, "is not used"),
    ],
)
def test_a_doubtful_column_is_flagged(cells, message):
    with pytest.warns(DataWarning, match=message):
        encoder_of(pl.DataFrame({"odd": cells, "age": [3, 5] * 12}))


def test_an_early_file_with_padded_and_blank_entries_verifies(monkeypatch, tmp_path):
    table = pl.DataFrame({"parts": [["a", " b"], [""], ["b", None]] * 2, "label": [*"xyx"] * 2})
    with monkeypatch.context() as patch:
        early = ColumnCode("parts", "list", version=1)
        patch.setattr(ColumnCode, "of", lambda rows, k, *_: early._fitted_to(rows, k, True))
        MultiLabelClassifier(lam=0.1).fit(table).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.verify(table)
    assert model.update(table[:2]).verify(pl.concat([table, table[:2]]))
