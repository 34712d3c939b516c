import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { Sandbox } from 'ortet';

/** Seconds for what should happen at once. Only a failing test waits this long. */
export const PATIENCE = 120;

export const ENDLESS = 'print("go", flush=True)\nwhile True: pass';
export const ASLEEP = 'print("go", flush=True)\nimport time; time.sleep(3600)';

/** A sandbox that waits long enough for a loaded machine, and is closed after the test. */
export function open(t, options) {
  const box = new Sandbox({ limits: { timeout: PATIENCE }, ...options });
  t.after(() => box.close());
  return box;
}

export const value = async (running) => (await running).check().value;

export const scratch = () => mkdtempSync(join(process.cwd(), 'scratch-'));

/** Starts code that prints something, and waits until it has. */
export async function underWay(box, code, options) {
  let ended;
  await new Promise((onOutput, reject) => {
    ended = box.python(code, { onOutput, ...options });
    ended.catch(reject);
  });
  return { ended };
}

/** Runs a module in a process of its own, which must end well. Returns what it printed. */
export function runHost(source, { flags = [], env } = {}) {
  const prelude = "import assert from 'node:assert/strict'; import * as ortet from 'ortet';";
  const args = [...flags, '--input-type=module', '-e', `${prelude}\n${source}`];
  const options = { encoding: 'utf8', timeout: 4000 * PATIENCE, env: { ...process.env, ...env } };
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, args, options);
  assert.deepEqual({ status, signal, stderr }, { status: 0, signal: null, stderr: '' });
  return stdout;
}
