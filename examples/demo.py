"""Ortet's main job: load data once, fork it for every candidate analysis, and keep the winner.

The task is to forecast daily revenue. The candidates stand for what a model would write, so one of
them is wrong and one never ends.
"""

import random
import time

import ortet

ORDERS = 100_000
DAYS = 364

LOAD = """
import csv, json
from collections import Counter

with open("orders.csv", newline="") as file:
    orders = list(csv.DictReader(file))
by_day = Counter()
for order in orders:
    by_day[int(order["day"])] += int(order["quantity"]) * float(order["price"])
revenue = [by_day[day] for day in sorted(by_day)]

def submit(method, forecast):
    "Scores forecast(history) on the last 12 weeks, and writes its next week to a file."
    days = range(len(revenue) - 84, len(revenue))
    error = sum(abs(forecast(revenue[:day]) / revenue[day] - 1) for day in days) / len(days)
    future = list(revenue)
    for _ in range(7):
        future.append(forecast(future))
    with open("forecast.json", "w") as file:
        json.dump({"method": method, "error": error, "week": future[-7:]}, file)
    return error

len(orders)
"""

REPORT = """
const { method, error, week } = JSON.parse(require("fs").readFileSync("forecast.json", "utf8"));
const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });
const total = week.reduce((sum, day) => sum + day);
`Next week: ${dollars.format(total)}, by "${method}" (off by ${(100 * error).toFixed(1)}% a day)`
"""


def make_orders() -> str:
    draw = random.Random(1)
    busyness = [(8, 8, 9, 9, 12, 16, 13)[day % 7] * (1 + day / 900) for day in range(DAYS)]
    lines = ["order,day,region,product,quantity,price"]
    for number, day in enumerate(sorted(draw.choices(range(DAYS), busyness, k=ORDERS))):
        region = draw.choice(["north", "south", "east", "west"])
        product, price = draw.choice([("seedling", 4.5), ("sapling", 19.0), ("compost", 7.25)])
        lines.append(f"{number},{day},{region},{product},{draw.randint(1, 5)},{price}")
    return "\n".join(lines) + "\n"


def make_candidates() -> dict[str, str]:
    forecasts = {f"mean of {n} days": f"sum(past[-{n}:]) / {n}" for n in range(1, 29)}
    for n in range(1, 21):
        forecasts[f"same weekday, {n} weeks"] = f"sum(past[-{7 * n}::7]) / {n}"
    forecasts["last order's total"] = "float(orders[-1]['total'])"
    forecasts["next record day"] = "next(x for x in itertools.cycle(past) if x > max(past))"
    return {
        name: f"import itertools\nsubmit({name!r}, lambda past: {forecast})"
        for name, forecast in forecasts.items()
    }


def main() -> None:
    files = {"orders.csv": make_orders()}
    candidates = make_candidates()
    runtime = ortet.Runtime()
    for language in "python", "js":
        runtime.prepare(language)  # Compiles it, the first time only.

    print(f"1. Load a {len(files['orders.csv']) / 1e6:.1f} MB CSV into a Python sandbox")
    with ortet.Sandbox(files=files, runtime=runtime) as box:
        loaded = box.python(LOAD).check()
        base = box.snapshot()
    print(f"   {loaded.value:,} orders in {loaded.stats.duration * 1e3:.0f} ms")

    print(f"2. Fork it for each of {len(candidates)} candidate analyses")
    scores: dict[str, float] = {}
    forking = 0.0
    winner = base.fork()
    for name, code in candidates.items():
        started = time.perf_counter()
        branch = base.fork()
        result = branch.python(code, timeout=1)
        if result.error:
            print(f'   "{name}" failed ({result.error.kind}): {result.error.message}')
            branch.close()
            continue
        scores[name] = result.value
        if result.value <= min(scores.values()):
            winner, branch = branch, winner
        branch.close()
        forking += time.perf_counter() - started

    print(f"3. Keep the best of the {len(scores)} that ran")
    ranking = sorted(scores, key=scores.__getitem__)
    for name in ranking[:3]:
        print(f"   {scores[name]:6.2%} error  {name}")

    print("4. Hand the winner's file to JavaScript")
    with winner:
        print("  ", winner.js(REPORT).check().value)

    print("5. Without forks, each candidate needs a new sandbox and the data loaded again")
    started = time.perf_counter()
    for name in ranking[:3]:
        with ortet.Sandbox(files=files, runtime=runtime) as box:
            box.python(LOAD).check()
            if box.python(candidates[name]).value != scores[name]:
                raise SystemExit(f'"{name}" gave another answer without a fork')
    rerunning = (time.perf_counter() - started) / 3 * len(scores)
    forking += loaded.stats.duration
    print(f"   re-running: {rerunning:6.2f} s (3 candidates timed, scaled to {len(scores)})")
    print(f"   forking:    {forking:6.2f} s (one load and {len(scores)} forks)")
    print(f"   Forking saved {rerunning - forking:.1f} s: {rerunning / forking:.0f} times faster.")


if __name__ == "__main__":
    main()
