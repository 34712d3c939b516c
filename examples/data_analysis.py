"""Data analysis with pandas and matplotlib: load a CSV once, try each question in a fork of it, and
get tables, pictures and a Word report back. Needs the science pack.

    python examples/data_analysis.py [PICTURE.png]
"""

import datetime
import math
import random
import sys
from pathlib import Path

import ortet

LOAD = """
import matplotlib.pyplot as plt, pandas as pd
sales = pd.read_csv("sales.csv", parse_dates=["day"])
sales["revenue"] = sales.units * sales.price
len(sales)
"""

# What the user asks, and the code that a model would answer with.
SCRIPTED_ANSWERS = {
    "Which region earns most?": """
sales.groupby("region").revenue.agg(["sum", "mean"]).round().sort_values("sum", ascending=False)
""",
    "Do lower prices sell more?": "round(sales.price.corr(sales.units), 2)",
    "Show me the year.": """
figure = plt.figure(figsize=(10, 3.6), layout="constrained")
trend, prices = figure.subplots(1, 2, width_ratios=[3, 2])
daily = sales.pivot_table("revenue", "day", "region", "sum") / 1000
daily.rolling(14).mean().plot(ax=trend)
trend.set(title="Daily revenue, 14-day mean", xlabel="", ylabel="$1,000")
cells = prices.hexbin(sales.price, sales.units, gridsize=20, mincnt=1)
prices.set(title="Units by price", xlabel="price, $", ylabel="units")
figure.colorbar(cells, label="orders")
plt.show()
""",
    "Write up what a dollar costs us.": """
import docx, numpy as np, seaborn
slope, intercept = np.polyfit(sales.price, sales.units, 1)
finding = f"Each dollar on the price loses {-slope:.1f} units an order."
seaborn.regplot(sales.sample(500, random_state=0), x="price", y="units", ci=None)
plt.savefig("fit.png")
plt.close()
report = docx.Document()
report.add_heading("Price and demand")
report.add_paragraph(finding)
report.add_picture("fit.png", width=docx.shared.Inches(6))
report.save("report.docx")
finding
""",
}


def sales_csv() -> str:
    draw = random.Random(1)
    lines = ["day,region,units,price"]
    for number in range(365):
        day = datetime.date(2025, 1, 1) + datetime.timedelta(number)
        for region, size, peak in ("north", 22, 20), ("south", 30, 200), ("west", 16, 110):
            season = 1 + 0.4 * math.cos((number - peak) * math.tau / 365)
            for _ in range(round(size * season)):
                price = max(4, draw.gauss(20, 4))
                units = max(1, round(draw.gauss(90 - 2 * price, 9)))
                lines.append(f"{day},{region},{units},{price:.2f}")
    return "\n".join(lines)


def ask_model(question: str) -> str:
    return SCRIPTED_ANSWERS[question]  # MODEL CALL: send `question` and the columns, return code


def main() -> None:
    picture = Path(sys.argv[1] if len(sys.argv) > 1 else "sales.png")
    with ortet.Sandbox(files={"sales.csv": sales_csv()}) as box:
        print(f"Loaded {box.python(LOAD).check().value:,} orders.")
        loaded = box.snapshot()
    for question in SCRIPTED_ANSWERS:
        print(f"\n> {question}")
        with loaded.fork() as box:
            result = box.python(ask_model(question))
            if box.files.exists("report.docx"):
                Path("report.docx").write_bytes(box.files.read("report.docx"))
                print("Saved report.docx")
        if result.check().text:
            print(result.text if result.value is None else result.value)
        for shown in result.displays:
            if isinstance(data := shown.get("image/png"), bytes):
                picture.write_bytes(data)
                print(f"Saved {picture}")


if __name__ == "__main__":
    main()
