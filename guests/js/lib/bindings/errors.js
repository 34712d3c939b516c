// What library.py's edits call, and how node's library fails a program.

const { resets } = load('basics');
const loop = load('loop');

function setStack(value) {
  Object.defineProperty(this, 'stack', { value, writable: true, configurable: true });
}

/** A nameless class, which inspection passes over. */
const withCodeInStack = (Base) =>
  class extends Base {
    constructor(...values) {
      super(...values);
      const frames = native.frames();
      const get = () => `${this.name} [${this.code}]: ${this.message}${frames}`;
      Object.defineProperty(this, 'stack', { get, set: setStack, configurable: true });
    }
  };

/** [file, line, column] of the innermost frame of the user's, or undefined. */
function callerLocation() {
  const [, file, line, column] = /^ {4}at (?:.*? \()?(.*):(\d+):(\d+)\)?$/m.exec(native.frames()) ?? [];
  return file && [file, Number(line), Number(column)];
}

/** The call of an assertion that starts on the caller's line, with its indentation taken off. */
function callerSource() {
  const [file, line] = callerLocation();
  const isRun = file === native.runName();
  const code = isRun ? native.request('code') : load('fs').readFileSync(file, 'utf8');
  const rest = code.split('\n').slice(line - 1, line + 200).join('\n');
  const { index } = /(?<![\w$.])([\w$]+\.)*(assert|ok|strict)\(/.exec(rest.split('\n', 1)[0]);
  const { tokenizer } = load('node').requirePackage('acorn/dist/acorn');
  let depth = 0;
  for (const { type, end } of tokenizer(rest.slice(index), { ecmaVersion: 'latest' })) {
    depth += (type.label === '(') - (type.label === ')');
    if (type.label !== ')' || depth > 0) continue;
    return rest.slice(index, index + end).replace(new RegExp(`\\n[ \\t]{0,${index}}`, 'g'), '\n  ');
  }
  throw new SyntaxError('The call has no end');
}

function describeFalsy() {
  try {
    return `The expression evaluated to a falsy value:\n\n  ${callerSource()}\n`;
  } catch {
    return undefined;
  }
}

return {
  ...{ callerLocation, describeFalsy, withCodeInStack },
  beforeEachRun: (reset) => resets.push(reset),
  exitCodes: { kNoFailure: 0, kGenericUserError: 1 },
  triggerUncaughtException: (error) => loop.handlers.uncaught(error),
};
