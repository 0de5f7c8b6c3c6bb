"""The source databases: each with an empty `trade.orders` table, and Debezium's settings for it."""

from contextlib import closing, contextmanager

import psycopg
import pymysql
from psycopg.types.string import TextLoader

from mariadb_server import mariadb_server
from mysql_server import mysql_server
from postgres_server import postgres_server
from server_process import LOOPBACK

MARIADB_ORDERS = """
CREATE TABLE trade.orders (
    order_no    VARCHAR(32) PRIMARY KEY,
    buyer_id    BIGINT NOT NULL,
    buyer_name  VARCHAR(64),
    status      TINYINT NOT NULL,
    amount      DECIMAL(12, 2) NOT NULL,
    weight_kg   DECIMAL(30, 6),
    address     JSON,
    note        TEXT,
    deliver_by  DATE,
    paid_time   TIMESTAMP(3) NULL,
    is_del      BOOLEAN NOT NULL,
    create_time DATETIME NOT NULL,
    modify_time DATETIME(6) NOT NULL
)"""

# The replica identity is the default: updates have no before-image, and deletes carry only the key.
# weight_kg has no fixed scale, so Debezium sends one with each value.
POSTGRES_ORDERS = """
CREATE TABLE trade.orders (
    order_no    varchar(32) PRIMARY KEY,
    buyer_id    bigint NOT NULL,
    buyer_name  varchar(64),
    status      smallint NOT NULL,
    amount      numeric(12, 2) NOT NULL,
    weight_kg   numeric,
    address     jsonb,
    note        text,
    deliver_by  date,
    paid_time   timestamptz(3),
    is_del      boolean NOT NULL,
    create_time timestamp(0) NOT NULL,
    modify_time timestamp(6) NOT NULL
)"""


class Database:
    """A connection that commits each statement. All servers keep Shanghai's clock."""

    def __init__(self, name, port, connect, debezium_settings):
        """`debezium_settings` takes the connector's name and folder."""
        self.name, self.port, self.connect, self.debezium_settings = name, port, connect, debezium_settings
        self.connection = connect()

    def close(self):
        self.connection.close()

    def session(self):
        """Another connection to the same server, for a `with` statement."""
        return closing(Database(self.name, self.port, self.connect, self.debezium_settings))

    def execute(self, statement, *values):
        """Returns how many rows it changed."""
        with self.connection.cursor() as cursor:
            cursor.execute(statement, values or None)
            return cursor.rowcount

    def select(self, query, *values):
        with self.connection.cursor() as cursor:
            cursor.execute(query, values or None)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    @contextmanager
    def transaction(self):
        self.execute("BEGIN")
        yield
        self.execute("COMMIT")

    def now(self):
        return self.select("SELECT LOCALTIMESTAMP(6) AS now")[0]["now"]


def mariadb():
    return _binlog_database("mariadb", mariadb_server(), "io.debezium.connector.mariadb.MariaDbConnector")


def mysql(gtids=False):
    return _binlog_database("mysql", mysql_server(gtids), "io.debezium.connector.mysql.MySqlConnector")


@contextmanager
def _binlog_database(kind, server, connector_class):
    replica_ids = iter(range(100, 200))

    def connect():
        return pymysql.connect(host=LOOPBACK, port=port, user="root", autocommit=True)

    def debezium_settings(name, folder):
        return {
            "connector.class": connector_class,
            "database.hostname": LOOPBACK,
            "database.port": port,
            "database.user": "root",
            "database.server.id": next(replica_ids),
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": folder / f"{name}.history",
        }

    with server as port, closing(Database(kind, port, connect, debezium_settings)) as database:
        database.execute("CREATE DATABASE trade")
        database.execute(MARIADB_ORDERS)
        yield database


@contextmanager
def postgres():
    def connect():
        link = psycopg.connect(host=LOOPBACK, port=port, user="postgres", autocommit=True)
        link.adapters.register_loader("jsonb", TextLoader)
        return link

    def debezium_settings(name, _folder):
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": LOOPBACK,
            "database.port": port,
            "database.user": "postgres",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "publication.name": "orders",
            "slot.name": name,
        }

    with postgres_server() as port, closing(Database("postgres", port, connect, debezium_settings)) as database:
        database.execute("CREATE SCHEMA trade")
        database.execute(POSTGRES_ORDERS)
        # Uncompressed, a long note is sure to be TOASTed.
        database.execute("ALTER TABLE trade.orders ALTER note SET STORAGE EXTERNAL")
        database.execute("CREATE PUBLICATION orders FOR TABLE trade.orders")
        yield database
