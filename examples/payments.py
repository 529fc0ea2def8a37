"""Write made-up payments and chargebacks, for docs/payments.md.

    python payments.py

Large payments to new shops at night are often fraud. Most chargebacks come within three days.
"""

import datetime
import json
import random

import polars as pl

START = datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC)
DAYS, PER_DAY, HISTORY_DAYS = 30, 1_000, 20

rng = random.Random(0)
payments, chargebacks = [], []
for number in range(DAYS * PER_DAY):
    at = START + datetime.timedelta(days=number / PER_DAY)
    amount = round(rng.lognormvariate(3.5, 1), 2)
    shop = rng.choices(["grocer", "fuel", "travel", "new"], [5, 2, 2, 1])[0]
    payments.append({"id": f"p{number}", "at": at, "amount": amount, "shop": shop})
    risk = (0.5 if at.hour < 6 else 0.1) if shop == "new" and amount > 60 else 0.001
    if rng.random() < risk:
        reported = at + datetime.timedelta(hours=rng.expovariate(1 / 24))
        chargebacks.append({"id": f"p{number}", "at": reported, "fraud": True})

split, end = (START + datetime.timedelta(days=days) for days in (HISTORY_DAYS, DAYS))
for name, rows in (("payments", payments), ("chargebacks", chargebacks)):
    rows.sort(key=lambda row: row["at"])
    pl.DataFrame([row for row in rows if row["at"] < split]).write_parquet(f"{name}.parquet")
    with open(f"{name}.jsonl", "w") as file:
        for row in rows:
            if split <= row["at"] < end:
                print(json.dumps(row | {"at": row["at"].isoformat()}), file=file)
