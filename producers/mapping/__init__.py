"""Files, the bridge and the gateway share this one mapping from a platform's rows and records to events.

A reader hands over a `block.Block` of cells, and `rows.RowReader` turns it into events. Live messages take
the same way through `messages.Translator`.
"""
