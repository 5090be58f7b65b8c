"""Tell the user which of the sessions that they named have no tree, in files or in a database."""

from collections.abc import Sequence

import polars as pl

from cormel_import.progress import Progress


def notify_missing(dcx_ids: Sequence[str], trees: pl.DataFrame, progress: Progress) -> None:
    """Give a notice that lists the DcxIds which none of these trees has."""
    present = set(trees["DcxId"])
    if missing := [dcx_id for dcx_id in dcx_ids if dcx_id not in present]:
        progress.notify(f"No tree has the DcxId {', '.join(missing)}.")
