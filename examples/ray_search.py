"""A beam search over a program's states, on a Ray cluster. It needs the extra `ray`.

It starts two nodes on this machine. For a cluster of yours, call ray.init() in place of that.
"""

import ortet
import ortet.ray

SETUP = """
jobs = [{"id": n, "cost": n * 7919 % 1000} for n in range(5000)]
def score(): return -abs(sum(job["cost"] for job in jobs) - tools.budget())
"""
EDITS = [
    "del jobs[::3]",
    "del jobs[-100:]",
    "jobs = [job for job in jobs if job['cost'] < 900]",
    "for job in jobs[:500]: job['cost'] //= 2",
]


def budget() -> int:
    """What the jobs may cost in all."""
    return 1_000_000


def propose(node: ortet.Node) -> list[str]:
    return [f"{edit}\nscore()" for edit in EDITS]  # MODEL CALL: send node.steps, return some code


def search() -> None:
    with ortet.Sandbox(tools=[budget]) as box:
        box.python(SETUP).check()
        start = box.snapshot()
    best = ortet.ray.beam_search(start, propose, width=2, depth=4)[0]
    print(f"Off the budget by {-best.score:,}, after:")
    for step in best.steps:
        print("   ", step.splitlines()[0])
    local = ortet.beam_search(start, propose, width=2, depth=4)[0]
    print("The same answer on this machine alone:", local.steps == best.steps)


if __name__ == "__main__":
    with ortet.ray.loopback_cluster(nodes=2):
        search()
