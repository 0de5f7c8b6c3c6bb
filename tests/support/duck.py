"""DuckDB, with extensions from their Python packages, so that it downloads nothing."""

from __future__ import annotations

from importlib.resources import files

import duckdb


def connect(*extensions: str) -> duckdb.DuckDBPyConnection:
    """The extensions are loaded in order: `iceberg` needs `avro` before it."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET TimeZone = 'UTC'")
    for name in extensions:
        folder = files(f"duckdb_extension_{name}") / "extensions" / f"v{duckdb.__version__}"
        connection.load_extension(str(folder / f"{name}.duckdb_extension"))
    return connection
