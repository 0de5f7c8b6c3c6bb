"""`ddl`, and the files in schemas/ that it writes. tests/e2e/test_ddl_engines.py runs its statements."""

import json
import os
import re

import fastavro
import pytest

from harness import ID_AND_V, SCHEMAS, insert

ALL_OUTPUTS = 'outputs = ["zipper", "latest", "changes"];'
SUFFIXES = {"avro": "avsc", "hive": "hive.sql", "spark": "spark.sql", "trino": "trino.sql"}


def ddl(site, dialect, *options):
    return site.call("ddl", site.name, "--dialect", dialect, *options).stdout


@pytest.mark.parametrize("dialect", SUFFIXES)
@pytest.mark.parametrize("config", sorted(SCHEMAS.glob("*.conf")), ids=lambda path: path.stem)
def test_the_files_in_schemas_are_current(site, config, dialect):
    site.name = config.stem
    site.config.write_text(config.read_text())
    text = ddl(site, dialect).replace(str(site.out), "/var/lib/zipperd/out")
    path = SCHEMAS / f"{config.stem}.{SUFFIXES[dialect]}"
    if os.environ.get("ZIPPERD_REWRITE"):
        path.write_text(text)
    assert path.read_text() == text, "write it again with: ZIPPERD_REWRITE=1 ./dev test -k files_in_schemas"


def test_the_avro_schemas_are_those_of_the_files(site):
    site.table(ALL_OUTPUTS, '{ name = "dropped"; type = "int"; }, ' + ID_AND_V)
    site.load([insert(1)])
    site.table(ALL_OUTPUTS)
    site.load([insert(2)])

    printed = [json.loads(line) for line in ddl(site, "avro").splitlines()]
    for output, schema in zip(["zipper", "latest", "changes"], printed, strict=True):
        with open(max(site.files(output), key=os.path.getmtime), "rb") as stream:
            assert json.loads(fastavro.reader(stream).metadata["avro.schema"]) == schema
        alone = ddl(site, "avro", "--output", output)
        assert json.loads(alone) == schema and alone.startswith('{\n  "type"')


@pytest.mark.parametrize("dialect", ["hive", "spark", "trino"])
def test_each_output_is_a_table_over_its_folder(site, dialect):
    def tables(*options):
        return re.findall(r"EXISTS .(\w+).*?'file://(.*?)'", ddl(site, dialect, *options), re.DOTALL)

    site.table(ALL_OUTPUTS)
    assert tables() == [(f"t_{output}", f"{site.out}/t/{output}") for output in ("zipper", "latest", "changes")]
    assert tables("--output", "snapshot") == [("t_snapshot", f"{site.out}/t/snapshot")]
    assert not (site.folder / "var").exists()


@pytest.mark.parametrize(
    "dialect, words", [("hive", "STORED AS PARQUET"), ("spark", "USING parquet"), ("trino", "format = 'PARQUET'")]
)
def test_a_parquet_table_has_nothing_of_avro(site, dialect, words):
    site.table('flush = { format = "parquet"; };', ID_AND_V + ', { name = "Seen"; type = "timestamp"; }')
    assert words in ddl(site, dialect) and "avro" not in ddl(site, dialect).lower()


@pytest.mark.parametrize("dialect", ["hive", "spark", "trino"])
@pytest.mark.parametrize("setting", ['mode = "merge-on-read";', "folders = false;"])
def test_a_table_without_folders_is_declared_through_iceberg(site, dialect, setting):
    site.table(f"flush = {{ {setting} }};")
    assert re.findall(r"'file://(.*?)'", ddl(site, dialect)) == [f"{site.out}/t/_iceberg/zipper"]


def test_a_table_without_folders_needs_no_statement_with_a_catalog(site, closed_port):
    catalog = f'catalog = {{ type = "rest"; uri = "http://{closed_port}"; namespace = "dw"; }};'
    site.table("flush = { folders = false; };", top=catalog)
    assert ddl(site, "spark") == "-- zipperd itself creates the Iceberg table t_zipper in the catalog.\n"


def test_a_table_with_neither_folders_nor_iceberg_has_no_ddl(site):
    site.table(top="flush = { folders = false; iceberg = false; };")
    assert "flush.folders" in site.call("ddl", "t", "--dialect", "spark", code=1).stderr


@pytest.mark.parametrize(
    "dialect, literal",
    [
        ("hive", r"'it\'s \\ \073\012\044{x}'"),
        ("spark", r"'it\'s \\ \073\012\044{x}'"),
        ("trino", "'it''s \\ ;\n${x}'"),
    ],
)
def test_a_comment_is_escaped(site, dialect, literal):
    site.table(columns=r'{ name = "id"; type = "long"; doc = "it' + "'" + r's \\ ;\n$${x}"; }')
    assert f"BIGINT COMMENT {literal}," in ddl(site, dialect)


def test_a_comment_is_cut_to_what_hives_metastore_holds(site):
    site.table(columns=f'{{ name = "id"; type = "long"; doc = "{"订" * 300}"; }}')
    assert f"'{'订' * 256}'" in ddl(site, "hive") and f"'{'订' * 300}'" in ddl(site, "spark")


def test_an_unknown_name_is_bad_usage(site):
    site.table()
    assert "trino" in site.call("ddl", "t", "--dialect", "presto", code=2).stderr
    assert "latest" in site.call("ddl", "t", "--dialect", "hive", "--output", "lastest", code=2).stderr
