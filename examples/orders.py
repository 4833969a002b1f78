"""Loads a day's orders into SQLite, and totals them by customer. docs/guide.md speeds it up."""

import random
import sqlite3
from pathlib import Path

CUSTOMERS = 20_000
ORDERS = 1_000


def load(db: sqlite3.Connection) -> None:
    db.execute("CREATE TABLE orders (id, customer, cents, PRIMARY KEY (id))")
    for order in range(ORDERS):
        row = (order, random.randrange(CUSTOMERS), random.randrange(100, 9_999))
        db.execute("INSERT INTO orders VALUES (?, ?, ?)", row)
        db.commit()


def total(db: sqlite3.Connection, customer: int) -> float:
    query = "SELECT total(cents) FROM orders WHERE customer = ?"
    return float(db.execute(query, (customer,)).fetchone()[0])


def main() -> None:
    random.seed(1)
    Path("orders.db").unlink(missing_ok=True)
    db = sqlite3.connect("orders.db")
    load(db)
    print("best customer:", max(range(CUSTOMERS), key=lambda customer: total(db, customer)))


main()
