"""Ten small programs of the kinds that agents write. Each returns a value to compare."""

import collections
import heapq
import json
import math
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass


def sentences(count: int) -> list[str]:
    draw = random.Random(1)
    words = ["".join(draw.choices("etaoinshrdlu", k=draw.randint(2, 9))) for _ in range(2000)]
    return [" ".join(draw.choices(words, k=12)) + f" {number}." for number in range(count)]


LINES = sentences(5000)
ORDERS = [
    {"id": n, "city": f"city {n % 97}", "units": n % 13, "price": n % 1000 / 8, "note": LINES[n]}
    for n in range(5000)
]


def recursion() -> object:
    def fib(n: int) -> int:
        return n if n < 2 else fib(n - 1) + fib(n - 2)

    return fib(26)


def sieve() -> object:
    limit = 200_000
    is_prime = [True] * limit
    for n in range(2, limit):
        if is_prime[n]:
            for multiple in range(n * n, limit, n):
                is_prime[multiple] = False
    return sum(n % 1000 for n in range(2, limit) if is_prime[n])


def orbits() -> object:
    bodies = [[math.cos(n), math.sin(2 * n), 0.1 * n, -0.05 * n] for n in range(8)]
    for _ in range(800):
        for a in bodies:
            for b in bodies:
                dx, dy = b[0] - a[0], b[1] - a[1]
                square = dx * dx + dy * dy + 0.1
                pull = 0.001 / (square * math.sqrt(square))
                a[2] += dx * pull
                a[3] += dy * pull
        for a in bodies:
            a[0] += a[2] * 0.001
            a[1] += a[3] * 0.001
    return round(bodies[0][0], 6)


def word_counts() -> object:
    counts: dict[str, int] = {}
    for line in LINES:
        for word in line.upper().split():
            counts[word] = counts.get(word, 0) + 1
    report = [f"{word.title():>12}: {count:5d}" for word, count in sorted(counts.items())]
    return len("\n".join(report))


def json_round_trip() -> object:
    return sum(order["units"] for order in json.loads(json.dumps(ORDERS)))


def regular_expressions() -> object:
    text = "\n".join(LINES)
    found = re.findall(r"\b(\w+[aeiou])\s+(s\w*)", text)
    return len(found), len(re.sub(r"(\d+)\.", lambda match: hex(int(match[1])), text))


def group_and_sort() -> object:
    totals: dict[object, list[float]] = collections.defaultdict(list)
    for _ in range(4):
        for order in sorted(ORDERS, key=lambda order: (order["city"], order["price"])):
            totals[order["city"]].append(float(str(order["price"])))
    return max((sum(prices), str(city)) for city, prices in totals.items())


@dataclass
class Node:
    key: int
    left: "Node | None" = None
    right: "Node | None" = None

    def insert(self, key: int) -> None:
        if key < self.key:
            if self.left is None:
                self.left = Node(key)
            else:
                self.left.insert(key)
        elif self.right is None:
            self.right = Node(key)
        else:
            self.right.insert(key)

    def walk(self) -> Iterator[int]:
        if self.left:
            yield from self.left.walk()
        yield self.key
        if self.right:
            yield from self.right.walk()


def search_tree() -> object:
    root = Node(50_000)
    for n in range(10_000):
        root.insert(n * 7919 % 100_003)
    return sum(place ^ key for place, key in enumerate(root.walk()))


def shortest_path() -> object:
    side = 100
    best = {(0, 0): 0}
    queue = [(0, 0, 0)]
    while queue:
        cost, x, y = heapq.heappop(queue)
        for u, v in (x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1):
            if 0 <= u < side and 0 <= v < side:
                total = cost + (u * 31 + v * 17) % 9 + 1
                if total < best.get((u, v), 1 << 20):
                    best[u, v] = total
                    heapq.heappush(queue, (total, u, v))
    return best[side - 1, side - 1]


def edit_distance() -> object:
    first, second = "".join(LINES[:4]), "".join(LINES[4:8])
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        above, row = row, [i]
        for j, b in enumerate(second, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (a != b)))
    return row[-1]


PROGRAMS = [
    recursion,
    sieve,
    orbits,
    word_counts,
    json_round_trip,
    regular_expressions,
    group_and_sort,
    search_tree,
    shortest_path,
    edit_distance,
]
