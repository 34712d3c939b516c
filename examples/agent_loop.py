"""An agent loop with error feedback: run the model's code, and show it what went wrong.

Each attempt runs in a fork, so one that fails halfway leaves nothing behind for the next.
"""

import ortet

TASK = "Total the amounts in invoices.csv by customer. Make the last expression a dict."
INVOICES = 'customer,amount\nacme,"1,200.50"\nglobex,300\nacme,99.50\n'

SCRIPTED_REPLIES = [
    """
import csv
totals = {}
for row in csv.DictReader(open("invoices.csv")):
    totals[row["client"]] = totals.get(row["client"], 0) + float(row["amount"])
totals
""",
    """
import csv
totals = {}
for row in csv.DictReader(open("invoices.csv")):
    totals[row["customer"]] = totals.get(row["customer"], 0) + float(row["amount"])
totals
""",
    """
import collections, csv
totals = collections.Counter()
for row in csv.DictReader(open("invoices.csv")):
    totals[row["customer"]] += float(row["amount"].replace(",", ""))
dict(totals)
""",
]


def ask_model(messages: list[dict[str, str]]) -> str:
    return SCRIPTED_REPLIES[len(messages) // 2]  # MODEL CALL: send `messages`, return its code


def main() -> None:
    messages = [{"role": "user", "content": TASK}]
    limits = ortet.Limits(timeout=10, memory=64 << 20)
    with ortet.Sandbox(files={"invoices.csv": INVOICES}, limits=limits) as box:
        for attempt in range(1, 6):
            code = ask_model(messages)
            with box.fork() as trial:
                result = trial.python(code)
            if result.ok:
                print(f"Attempt {attempt} gave {result.value}")
                return
            print(f"Attempt {attempt} failed, and the model is shown:\n{result.error}")
            messages.append({"role": "assistant", "content": code})
            messages.append({"role": "user", "content": f"{result.stdout}{result.error}"})
    raise SystemExit("The model did not solve the task.")


if __name__ == "__main__":
    main()
