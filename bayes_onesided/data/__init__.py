"""Reading the user's table.

A pandas or Polars table and the `Roles` of its columns come in. A checked `Table` goes out, with
the doubts about how it was read, and `design/` turns its columns into matrices.

Read `table.py` first. `reader.py` holds the rules by which every cell is interpreted.
"""
