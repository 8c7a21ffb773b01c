"""This module runs the user's SQL in a DuckDB that sees nothing but the columns that it is handed."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import polars as pl

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "memory_limit": "1GB",
}


class QueryError(Exception):
    """DuckDB refused a query. The message is its reason."""


class _Stream:
    """DuckDB wants PyArrow for a Polars table, but takes any other object that offers an Arrow stream."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__


@cache
def _database() -> DuckDBPyConnection:
    # Most logs need no SQL, and so need not wait for this import.
    import duckdb

    database = duckdb.connect(config=_SEALED)
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL lock_configuration = true")
    return database


def query(sql: str, parameters: Sequence[object] = (), /, **columns: pl.Series) -> pl.DataFrame:
    """Run a query. The columns make up the table `cells`."""
    import duckdb

    try:
        with _database().cursor() as cursor:
            if columns:
                cursor.register("cells", _Stream(pl.DataFrame(columns)))
            return pl.DataFrame(cursor.sql(sql, params=parameters))
    except duckdb.Error as error:
        raise QueryError(str(error).splitlines()[0].partition("Error: ")[2][:200]) from None
