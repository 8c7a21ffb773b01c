"""This package reads logs in any supported format into one table of events, and writes tables out."""

from producers.files.log import Log, read_final_mistakes, read_log
from producers.files.write import check_destination, table_writer, write_table
from producers.mapping.options import LogOptions

__all__ = [
    "Log",
    "LogOptions",
    "check_destination",
    "read_final_mistakes",
    "read_log",
    "table_writer",
    "write_table",
]
