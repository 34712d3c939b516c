"""Lets a real model solve small tasks with code, and reports what it achieved.

It talks to any OpenAI-compatible endpoint, such as a local llama.cpp, Ollama or vLLM:

    llama-server -m SmolLM2-135M-Instruct.gguf --port 8080 &
    python local_model.py http://127.0.0.1:8080/v1

An answer counts only if the model's code, run in a sandbox, gives it. The model is shown its
errors, and never the expected answer. $MODEL_API_KEY is sent as a bearer token if it is set.
"""

import argparse
import json
import os
import re
import urllib.request
from collections.abc import Callable

import ortet

Messages = list[dict[str, str]]

FILES = {
    "numbers.txt": "17\n4\n42\n8\n23\n",
    "sales.csv": "city,amount\nOslo,120\nLima,80\nOslo,45\nPune,200\n",
}
TASKS = {
    "Print 1234 times 5678.": "7006652",
    "Print the sum of the squares of the numbers from 1 to 20.": "2870",
    "Print the string 'sandbox' reversed.": "xobdnas",
    "Print how many prime numbers are below 100.": "25",
    "The file numbers.txt has one integer on each line. Print the largest.": "42",
    "The file sales.csv has the columns city and amount. Print the total amount for Oslo.": "165",
}
SYSTEM = "Answer with one short Python program in a ```python block. It must print the answer."


def ask_model(url: str, model: str, messages: Messages) -> str:
    body = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 256}
    request = urllib.request.Request(
        f"{url.rstrip('/')}/chat/completions",
        json.dumps(body).encode(),
        {"Content-Type": "application/json"},
    )
    if key := os.environ.get("MODEL_API_KEY"):
        request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        with urllib.request.urlopen(request, timeout=900) as response:
            return json.load(response)["choices"][0]["message"]["content"] or ""
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise SystemExit(f"{url} gave no chat completion: {error}") from None


def judge(start: ortet.Snapshot, reply: str, expected: str) -> tuple[str, str]:
    """The verdict, and what to tell the model. Each attempt has a fork, and leaves nothing."""
    block = re.search(r"```\w*\r?\n(.*?)(?:```|$)", reply, re.DOTALL)
    with start.fork() as box:
        result = box.python(block[1] if block else reply)
    if result.error:
        verdict = result.error.type or result.error.kind
        return verdict, f"That failed:\n{str(result.error)[-600:]}\nFix the program."
    last_line = (result.stdout.strip() or result.text or "").rpartition("\n")[2]
    words = re.findall(r"-?\w+(?:\.\d+)?", last_line)
    if not words:
        return "no output", "That printed nothing. Print the answer."
    if words[-1].removesuffix(".0") == expected:
        return "solved", ""
    return "wrong answer", f"That printed {last_line[:200]!r}, which is wrong. Fix the program."


def solve(
    start: ortet.Snapshot, ask: Callable[[Messages], str], task: str, attempts: int
) -> list[str]:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": task}]
    verdicts: list[str] = []
    while len(verdicts) < attempts and "solved" not in verdicts:
        reply = ask(messages)
        verdict, feedback = judge(start, reply, TASKS[task])
        verdicts.append(verdict)
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": feedback}]
    return verdicts


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("url", help="the endpoint, up to and with /v1")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--attempts", type=int, default=3, help="for each task (default 3)")
    parser.add_argument("--verbose", action="store_true", help="show the model's replies")
    args = parser.parse_args()

    def ask(messages: Messages) -> str:
        reply = ask_model(args.url, args.model, messages)
        if args.verbose:
            print(*(f"    {line!r}" for line in reply.splitlines()), "", sep="\n")
        return reply

    with ortet.Sandbox(files=FILES, limits=ortet.Limits(timeout=5, memory=64 << 20)) as box:
        start = box.snapshot()
    outcomes = []
    for task in TASKS:
        outcomes.append(solve(start, ask, task, args.attempts))
        print(f"{task}\n  {', '.join(outcomes[-1])}", flush=True)
    solved = sum("solved" in verdicts for verdicts in outcomes)
    at_once = outcomes.count(["solved"])
    print(f"{args.model} solved {solved} of {len(TASKS)} tasks, {at_once} at the first attempt.")


if __name__ == "__main__":
    main()
