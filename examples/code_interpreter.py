"""A code-interpreter session: variables and files last from turn to turn, output streams as it is
printed, and "undo" goes back to the snapshot from before the last turn."""

import asyncio

import ortet

READINGS = "station,celsius\nridge,4.5\nridge,6.5\nharbour,11\nharbour,13\nvalley,9\n"

# What the user says, and the language and code that a model would answer with.
SCRIPTED_TURNS = {
    "Load the readings into a database.": (
        "python",
        """
import csv, sqlite3
db = sqlite3.connect(":memory:")
db.execute("create table readings(station, celsius real)")
db.executemany("insert into readings values(:station, :celsius)",
               csv.DictReader(open("readings.csv")))
print("rows:", db.execute("select count(*) from readings").fetchone()[0])
""",
    ),
    "Drop the cold ones.": (
        "python",
        "db.execute('delete from readings where celsius < 10').rowcount",
    ),
    "Save each station's mean.": (
        "python",
        """
import json, pathlib
means = dict(db.execute("select station, avg(celsius) from readings group by 1"))
pathlib.Path("means.json").write_text(json.dumps(means))
means
""",
    ),
    "Draw that as bars.": (
        "js",
        """
const means = JSON.parse(require("fs").readFileSync("means.json", "utf8"));
for (const [station, mean] of Object.entries(means))
  console.log(station.padEnd(8), "#".repeat(Math.round(mean)));
""",
    ),
}


async def ask_model(transcript: list[str]) -> tuple[str, str]:
    return SCRIPTED_TURNS[transcript[-1]]  # MODEL CALL: send `transcript`, return language and code


async def main() -> None:
    requests = list(SCRIPTED_TURNS)
    requests.insert(2, "undo")
    box = ortet.Sandbox(files={"readings.csv": READINGS})
    history: list[ortet.Snapshot] = []
    transcript: list[str] = []
    for request in requests:
        print(f"> {request}")
        transcript.append(request)
        if request == "undo":
            box.close()
            box = history.pop().fork()
            continue
        history.append(box.snapshot())
        language, code = await ask_model(transcript)
        result = await box.arun(code, language, on_output=lambda _, text: print(text, end=""))
        if outcome := result.error or result.text:
            print(outcome)
        transcript.append(f"{code}\n{result.stdout}{outcome or ''}")
    print("Files to download:", ", ".join(box.files.list()))
    box.close()


if __name__ == "__main__":
    asyncio.run(main())
