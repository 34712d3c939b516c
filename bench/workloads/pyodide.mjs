// Pyodide's side of broad.py: pyodide.mjs FOLDER. It answers as native.py does.
import { createInterface } from 'node:readline';
import { pathToFileURL } from 'node:url';

const { loadPyodide } = await import(pathToFileURL(`${process.argv[2]}/pyodide.mjs`));
const run = (await loadPyodide()).runPython(`
import contextlib, io
def run(code, state={"__name__": "__main__"}):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        exec(code, state)
    return text.getvalue()
run`);

for await (const line of createInterface({ input: process.stdin })) {
  const [code, times] = JSON.parse(line);
  const wall = performance.now();
  const before = process.cpuUsage();
  let output;
  for (let i = 0; i < times; i++) output = run(code);
  const { user, system } = process.cpuUsage(before);
  console.log(JSON.stringify([(performance.now() - wall) / 1e3, (user + system) / 1e6, output]));
}
