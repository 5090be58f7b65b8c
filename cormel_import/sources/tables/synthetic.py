"""Generate a synthetic shop as four CSV files, for trying the `tables` commands."""

from pathlib import Path

import numpy as np
import polars as pl

# Some tools read NA (Namibia) as no value, and NO (Norway) as false.
_COUNTRIES = ("IE", "FR", "DE", "NA", "NO", "US")
_GOODS = ("kettle", "lamp", "tent", "bicycle", "teapot", "rucksack", "stool", "blanket")
_COLOURS = ("red", "green", "blue", "black", "white")
# Orders are placed throughout 2024, whose first day is so many days after 1970's.
_FIRST_DAY = 19_723
_DAYS = 366
_FIRST_ORDER_ID = 1001
_ORDERS_PER_CUSTOMER = 5
_LINES_PER_ORDER = 3
_PRICE_RANGE_IN_CENTS = (300, 20_000)
_MAX_QUANTITY = 4


def write_shop(folder: Path, orders: int, seed: int) -> dict[str, int]:
    """Write the shop's files, and return the number of rows in each, by file name."""
    rng = np.random.default_rng(seed)
    customers = max(orders // _ORDERS_PER_CUSTOMER, 2)
    lines = _LINES_PER_ORDER * orders
    customer_ids = pl.int_range(1, customers + 1, eager=True)
    order_ids = np.arange(_FIRST_ORDER_ID, _FIRST_ORDER_ID + orders)
    product_names = [f"{colour} {good}" for good in _GOODS for colour in _COLOURS]
    products = len(product_names)
    product_codes = pl.Series([f"{number:04}" for number in range(1, products + 1)])
    # Squaring makes some products sell far better than others.
    ordered_products = (products * rng.random(lines) ** 2).astype(int)
    tables = {
        "customers.csv": pl.DataFrame(
            {
                "id": customer_ids,
                "name": "Customer " + customer_ids.cast(pl.String),
                "country": rng.choice(_COUNTRIES, customers),
            }
        ),
        "products.csv": pl.DataFrame(
            {
                "code": product_codes,
                "name": product_names,
                "price": rng.integers(*_PRICE_RANGE_IN_CENTS, products) / 100,
            }
        ),
        "orders.csv": pl.DataFrame(
            {
                "id": order_ids,
                "customer_id": rng.integers(1, customers + 1, orders),
                "placed": pl.Series(_FIRST_DAY + np.sort(rng.integers(_DAYS, size=orders))).cast(
                    pl.Date
                ),
            }
        ),
        "order_lines.csv": pl.DataFrame(
            {
                "order_id": np.repeat(order_ids, _LINES_PER_ORDER),
                "product_code": product_codes[ordered_products],
                "quantity": rng.integers(1, _MAX_QUANTITY + 1, lines),
            }
        ).unique(["order_id", "product_code"], keep="first", maintain_order=True),
    }
    for name, table in tables.items():
        table.write_csv(folder / name)
    return {name: len(table) for name, table in tables.items()}
