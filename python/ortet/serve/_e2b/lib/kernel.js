// Runs cells of JavaScript and TypeScript. envd_contexts.py has the protocol.
(() => {
  const [REQUESTS, REPLIES] = [60, 61];
  const MOST_DATA = 1 << 20; // characters of a value that is also sent as JSON
  const { mkdtempSync, rmSync, writeFileSync, writeSync } = require('fs');
  const { inspect } = require('util');
  const { evaluate, translate } = process.binding('cells');
  const requests = new (require('net').Socket)({ fd: REQUESTS, readable: true, writable: false });
  let fail; // ends the cell in progress

  function write(text) {
    const data = Buffer.from(text);
    for (let at = 0; at < data.length; ) at += writeSync(REPLIES, data, at);
  }

  /** In ASCII, since Python's SDK ends a line at U+2028 too. */
  function send(event) {
    const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
    write(`${JSON.stringify(event).replace(/[^ -~]/g, escaped)}\n`);
  }

  function asJson(value) {
    const isData = Array.isArray(value) || value?.constructor === Object;
    try {
      return isData && JSON.stringify(value).length <= MOST_DATA ? value : undefined;
    } catch {
      return undefined;
    }
  }

  function failure(error) {
    const shown = inspect(error).replace(/\n +at .*<(input|evalScript)>.*/g, '');
    const [name, value] = error instanceof Error ? [error.name, error.message] : ['Error', shown];
    return { type: 'error', name: String(name), value: String(value), traceback: shown };
  }

  /** Returns what undoes it. */
  function setEnvironment(env) {
    const before = Object.fromEntries(Object.keys(env).map((name) => [name, process.env[name]]));
    for (const [name, value] of Object.entries(env)) {
      if (value === undefined) delete process.env[name];
      else process.env[name] = value;
    }
    return before;
  }

  function withoutTypes(code, count) {
    const folder = mkdtempSync('/tmp/e2b-');
    try {
      writeFileSync(`${folder}/cell-${count}.ts`, code);
      return translate(`${folder}/cell-${count}.ts`, code);
    } finally {
      rmSync(folder, { recursive: true });
    }
  }

  async function run({ code, count, env, language, lasting }) {
    setEnvironment(lasting);
    const before = setEnvironment(env);
    try {
      const script = language === 'typescript' ? withoutTypes(code, count) : code;
      const value = await new Promise((resolve, reject) => {
        fail = reject;
        evaluate(script, `<cell-${count}>`).then(resolve, reject);
      });
      if (value !== undefined) {
        const text = typeof value === 'string' ? value : inspect(value);
        send({ type: 'result', is_main_result: true, text, json: asJson(value) });
      }
    } catch (error) {
      send(failure(error));
    }
    fail = undefined;
    setEnvironment(before);
    write('\0');
    requests.unref(); // so that `beforeExit` tells when no timer or server is left
  }

  let line = '';
  requests.on('data', (data) => {
    requests.ref();
    line += data;
    if (!line.endsWith('\n')) return;
    const cell = JSON.parse(line);
    line = '';
    run(cell);
  });
  requests.on('end', () => process.exit());
  process.on('beforeExit', () => {
    requests.ref();
    write('\x01');
  });
  process.on('SIGINT', () => fail?.(new Error('the cell was interrupted')));
  process.on('uncaughtException', (error) => (fail ?? console.error)(error));
  delete process.env.E2B_KERNEL;
})();
