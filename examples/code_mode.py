"""Code mode: the model writes one program that calls the host's tools, in place of many turns.

The policy caps refunds and makes each wait for a person. The paused run is stored as bytes
meanwhile, as it would be in a database, and goes on in a new sandbox.
"""

import ortet

TASK = "Refund each damaged order of the customer acme."
ORDERS = [
    {"id": "o-17", "customer": "acme", "total": 120.0, "state": "damaged"},
    {"id": "o-18", "customer": "acme", "total": 80.0, "state": "delivered"},
    {"id": "o-19", "customer": "acme", "total": 900.0, "state": "damaged"},
]
POLICY = {
    "tools": {
        "orders": {},
        "refund": {
            "args": {"properties": {"amount": {"exclusiveMinimum": 0, "maximum": 500}}},
            "max_calls": 3,
            "approve": True,
        },
    }
}

SCRIPTED_REPLY = """
receipts = []
for order in tools.orders("acme"):
    if order["state"] == "damaged":
        try:
            receipts.append(tools.refund(order["id"], order["total"]))
        except tools.ToolDenied as denial:
            print(order["id"], "was not refunded:", denial)
receipts
"""


def orders(customer: str) -> list[dict[str, object]]:
    """The orders of one customer, each with its id, total and state."""
    print(f"[host] orders of {customer}")
    return [order for order in ORDERS if order["customer"] == customer]


def refund(order: str, amount: float) -> str:
    """Refunds an order, and returns the receipt's number."""
    print(f"[host] refunded {amount:.2f} for {order}")
    return f"r-{order}"


def ask_model(prompt: str) -> str:
    return SCRIPTED_REPLY  # MODEL CALL: send `prompt`, return its code


def ask_person(call: ortet.Call) -> bool:
    print(f"Approve {call.tool} of {call.args}? yes")
    return True


def main() -> None:
    tools = (orders, refund)
    with ortet.Sandbox(tools=tools, policy=POLICY) as box:
        result = box.python(ask_model(f"{box.describe()}\n\n{TASK}"))
        stored = box.snapshot().to_bytes()

    while result.pending:
        print(f"The run is paused, and stored in {len(stored):,} bytes.")
        # Bytes carry no grants, but they do carry what has been spent of each budget.
        with ortet.Snapshot.from_bytes(stored).fork(tools=tools, policy=POLICY) as box:
            result = box.resume({call.id: ask_person(call) for call in box.pending})
            stored = box.snapshot().to_bytes()

    print(f"{result.check().stdout}Receipts: {result.value}")


if __name__ == "__main__":
    main()
