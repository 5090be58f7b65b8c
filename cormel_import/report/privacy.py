"""Keep booking references out of a report, also where other text quotes them."""

import polars as pl

MASK = "[booking]"
# A shorter value, such as `-` or `0`, is a placeholder, and would match all kinds of text.
_SHORTEST = 4


class Bookings:
    def __init__(self, references: pl.Series) -> None:
        known = references.drop_nulls().str.strip_chars().unique().sort()
        self._known = known.filter(known.str.len_chars() >= _SHORTEST).to_list()

    def masked(self, frame: pl.DataFrame, *spared: str) -> pl.DataFrame:
        """The frame with each reference in its text replaced, but for the `spared` columns."""
        if not self._known:
            return frame

        def mask(text: pl.Expr) -> pl.Expr:
            return text.str.replace_many(
                self._known, [MASK] * len(self._known), ascii_case_insensitive=True
            )

        return frame.with_columns(
            mask(pl.col(pl.String).exclude(spared)),
            pl.col(pl.List(pl.String)).list.eval(mask(pl.element())),
        )
