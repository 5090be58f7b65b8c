"""A synthetic shop as four CSV files, for trying the commands."""

from pathlib import Path

import numpy as np
import polars as pl

_COUNTRIES = ("IE", "FR", "DE", "NA", "NO", "US")
_GOODS = ("kettle", "lamp", "tent", "bicycle", "teapot", "rucksack", "stool", "blanket")
_COLOURS = ("red", "green", "blue", "black", "white")
_FIRST_DAY = 19_723


def write_shop(folder: Path, orders: int, seed: int) -> dict[str, int]:
    """Return the rows of each file."""
    rng, customers = np.random.default_rng(seed), max(orders // 5, 2)
    names = [f"{colour} {good}" for good in _GOODS for colour in _COLOURS]
    codes = pl.Series([f"{number:04}" for number in range(1, len(names) + 1)])
    ids = pl.int_range(1, customers + 1, eager=True)
    # Some products sell far better than others.
    chosen = (len(names) * rng.random(3 * orders) ** 2).astype(int)
    lines = {
        "order_id": np.repeat(np.arange(1001, 1001 + orders), 3),
        "product_code": codes[chosen],
    }
    tables = {
        "customers": {
            "id": ids,
            "name": "Customer " + ids.cast(pl.String),
            "country": rng.choice(_COUNTRIES, customers),
        },
        "products": {
            "code": codes,
            "name": names,
            "price": rng.integers(300, 20_000, len(names)) / 100,
        },
        "orders": {
            "id": np.arange(1001, 1001 + orders),
            "customer_id": rng.integers(1, customers + 1, orders),
            "placed": pl.Series(_FIRST_DAY + np.sort(rng.integers(366, size=orders))).cast(pl.Date),
        },
        "order_lines": lines | {"quantity": rng.integers(1, 5, 3 * orders)},
    }
    frames = {name: pl.DataFrame(columns) for name, columns in tables.items()}
    frames["order_lines"] = frames["order_lines"].unique(
        list(lines), keep="first", maintain_order=True
    )
    for name, frame in frames.items():
        frame.write_csv(folder / f"{name}.csv")
    return {f"{name}.csv": len(frame) for name, frame in frames.items()}
