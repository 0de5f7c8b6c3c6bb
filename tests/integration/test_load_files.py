"""The kinds of file that `load` is given, other than CSV and one message a line."""

import gzip
import io
import json
from random import Random

import fastavro
import pytest

from harness import OPEN, SEED, debezium, maxwell, row

LAYOUTS = {
    "one_line_array": json.dumps,
    "indented_array": lambda messages: json.dumps(messages, indent=2),
    "indented_messages": lambda messages: "\n".join(json.dumps(message, indent=2) for message in messages),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_change_of_one_key_in_one_second_is_kept(site, layout):
    site.table('outputs = ["zipper", "changes"];')
    changes = [("c", "a", None), ("u", "b", row("a")), ("u", "c", row("b"))]
    messages = [debezium(op, 1, row(v), before, pos=4 + turn) for turn, (op, v, before) in enumerate(changes)]
    site.call("load", site.file(LAYOUTS[layout](messages[::-1]), ".json"))
    assert site.chains() == [(1, "a", 1, 1), (1, "b", 1, 1), (1, "c", 1, OPEN)]
    assert sorted(r["v"] for r in site.rows("changes")) == ["a", "b", "c"]


def test_a_dead_letter_names_its_line_after_an_array_on_one_line(site):
    site.table()
    array = json.dumps([maxwell("insert", 1, row("a", key)) for key in (1, 2, "three")])
    path = site.file(f"{array}\n{json.dumps(maxwell('insert', 1, row('a', 'four')))}\n", ".json")
    site.call("load", path, code=3)
    assert sorted(letter["origin"] for letter in site.rejected()) == [f"{path}:1", f"{path}:2"]


@pytest.mark.parametrize("piped", [False, True])
def test_messages_of_every_size_and_form_keep_their_bytes_across_many_buffers(site, piped):
    site.table()
    dice, lines, values, broken = Random(SEED), [], {}, []
    for key in range(6000):
        value = f'{key}"é\n' * (300_000 if key % 2500 == 1 else dice.randrange(400))
        message = maxwell("insert", 1, row(value, key))
        if dice.random() < 0.02:
            broken.append(json.dumps(message).replace(":", ";", 1))
            lines.append(broken[-1])
            continue
        values[key] = value
        lines.append(json.dumps(message, indent=dice.choice([None] * 9 + [2]), ensure_ascii=dice.random() < 0.5))
    text = "\n".join(lines)
    site.call("load", "-" if piped else site.file(text, ".json"), stdin=text * piped, code=3)
    assert {key: value for key, value, *_ in site.chains()} == values
    assert sorted(letter["message"] for letter in site.rejected()) == sorted(broken)


def test_small_loads_leave_no_files_of_cleared_keys_behind(site):
    """Only the changes take a file for each load, until RocksDB compacts them."""
    site.table()
    for key in range(40):
        site.load([maxwell("insert", 1, row("a", key))])
    files = (site.folder / "var/state/db").glob("*.sst")
    assert 0 < sum(b"touched" in path.read_bytes() for path in files) <= 10


def avro_file():
    content = io.BytesIO()
    fastavro.writer(content, {"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}]}, [{"id": 1}])
    return content.getvalue()


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
@pytest.mark.parametrize(
    ("content", "kind"),
    [(b"PAR1\x15\x04\n\x15PAR1", "Parquet"), (avro_file(), "Avro"), (gzip.compress(b"{}\n"), "gzip")],
    ids=["parquet", "avro", "gzip"],
)
def test_a_binary_file_is_named_and_leaves_no_dead_letters(site, content, kind, suffix):
    site.table('time = "at";', '{ name = "id"; type = "long"; }, { name = "at"; type = "datetime"; }')
    assert kind in site.call("load", site.file(content, suffix), code=1).stderr
    assert json.loads(site.call("rejected", "list", "--json").stdout) == []
