"""Six engines, each reading the tables of a REST catalog whose files are on S3.

Each is a context manager for a function that takes a table's name and a condition, and returns the rows as dicts.
"""

from contextlib import closing, contextmanager
from dataclasses import dataclass

import chdb.session
import polars
from pyiceberg.catalog.rest import RestCatalog

import duck
from s3_server import KEY_ID, REGION, SECRET
from trino import trino_server


@dataclass
class Lake:
    catalog: str  # its URI
    s3: str  # the server's URL
    bucket: str

    def s3_properties(self):
        """In the names that Iceberg's own libraries use."""
        return {
            "s3.endpoint": self.s3,
            "s3.path-style-access": "true",
            "s3.access-key-id": KEY_ID,
            "s3.secret-access-key": SECRET,
            "client.region": REGION,
        }

    def load_table(self, table):
        return RestCatalog("lake", uri=self.catalog, **self.s3_properties()).load_table(table)


@contextmanager
def spark_reader(lake, spark):
    session = spark.newSession()
    session.conf.set("spark.sql.catalog.lake", "org.apache.iceberg.spark.SparkCatalog")
    settings = {"type": "rest", "uri": lake.catalog, "cache-enabled": "false"} | lake.s3_properties()
    for name, value in settings.items():
        session.conf.set(f"spark.sql.catalog.lake.{name}", value)
    yield lambda table, where: [row.asDict() for row in session.table(f"lake.{table}").where(where).collect()]


@contextmanager
def trino_reader(lake):
    settings = {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "rest",
        "iceberg.rest-catalog.uri": lake.catalog,
        "fs.native-s3.enabled": "true",
        "s3.endpoint": lake.s3,
        "s3.path-style-access": "true",
        "s3.region": REGION,
        "s3.aws-access-key": KEY_ID,
        "s3.aws-secret-key": SECRET,
    }
    with trino_server({"lake": settings}) as trino:
        yield lambda table, where: trino.query(f"SELECT * FROM lake.{table} WHERE {where}")


@contextmanager
def duckdb_reader(lake):
    with duck.connect("httpfs", "avro", "iceberg") as connection:
        connection.execute(
            f"CREATE SECRET (TYPE s3, KEY_ID '{KEY_ID}', SECRET '{SECRET}', REGION '{REGION}', "
            f"ENDPOINT '{lake.s3.removeprefix('http://')}', URL_STYLE 'path', USE_SSL false)"
        )
        connection.execute(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{lake.catalog}', AUTHORIZATION_TYPE 'none')")
        yield lambda table, where: connection.sql(f"FROM lake.{table} WHERE {where}").to_arrow_table().to_pylist()


@contextmanager
def pyiceberg_reader(lake):
    yield lambda table, where: lake.load_table(table).scan(where).to_arrow().to_pylist()


@contextmanager
def polars_reader(lake):
    def read(table, where):
        # Polars would otherwise be free to hand the scan to pyiceberg.
        scan = polars.scan_iceberg(lake.load_table(table), reader_override="native", storage_options=options)
        return scan.filter(polars.sql_expr(where)).collect().to_dicts()

    options = lake.s3_properties() | {"s3.region": REGION}
    yield read


@contextmanager
def clickhouse_reader(lake):
    with closing(chdb.session.Session()) as session:
        session.query("SET allow_database_iceberg = 1")
        session.query(
            f"CREATE DATABASE lake ENGINE = DataLakeCatalog('{lake.catalog}/v1', '{KEY_ID}', '{SECRET}') "
            f"SETTINGS catalog_type = 'rest', warehouse = 'lake', storage_endpoint = '{lake.s3}/{lake.bucket}'"
        )
        yield lambda table, where: session.query(
            f"SELECT * FROM lake.`{table}` WHERE {where}", "ArrowTable"
        ).to_pylist()
