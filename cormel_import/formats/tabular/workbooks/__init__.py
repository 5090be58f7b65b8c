"""Read the sheets of Excel and OpenDocument workbooks as tables.

python-calamine reads the values. What it does not report, such as number formats and formulas
without a result, comes from a scan of the file, with one module for each file format.
"""

from cormel_import.formats.tabular.workbooks.tables import choose_table, filled_sheets, make_chunks

__all__ = ["choose_table", "filled_sheets", "make_chunks"]
