// node:assert.

const { expectType, hidden, isObject } = load('basics');
const { isDeepEqual, isDeepStrictEqual } = load('equal');
const { inspect } = load('inspect');

const show = (value) =>
  inspect(value, {
    compact: false,
    customInspect: false,
    depth: 1000,
    maxArrayLength: null,
    sorted: true,
  });

/** The lines of two texts, with "+" before those only in the first and "-" only in the second. */
function difference(actual, expected) {
  const lines = [];
  let [i, j] = [0, 0];
  const same = (a, b) => a !== undefined && a.replace(/,$/, '') === b?.replace(/,$/, '');
  while (i < actual.length || j < expected.length) {
    // The nearest point at which the two agree again, within a window.
    let skip = [Math.min(actual.length - i, 1), Math.min(expected.length - j, 1)];
    search: for (let distance = 0; distance < 40; distance++) {
      for (let a = 0; a <= distance; a++) {
        if (!same(actual[i + a], expected[j + distance - a])) continue;
        skip = [a, distance - a];
        break search;
      }
    }
    if (skip[0] + skip[1] === 0) {
      lines.push(`  ${actual[i].endsWith(',') ? actual[i] : expected[j]}`);
      i++;
      j++;
    }
    for (const end = i + skip[0]; i < end; i++) lines.push(`+ ${actual[i]}`);
    for (const end = j + skip[1]; j < end; j++) lines.push(`- ${expected[j]}`);
  }
  return lines.join('\n');
}

function unequalMessage(actual, expected, operator) {
  const [a, b] = [show(actual), show(expected)];
  const areObjects = isObject(actual) && isObject(expected);
  if (a === b) return `Values have same structure but are not reference-equal:\n\n${a}\n`;
  let heading = `Expected values to be strictly ${operator === 'strictEqual' ? '' : 'deep-'}equal:`;
  if (operator === 'strictEqual' && areObjects)
    heading = 'Expected "actual" to be reference-equal to "expected":';
  const isShort = !isObject(actual) && !isObject(expected) && a.length + b.length <= 12;
  if (isShort && (actual !== 0 || expected !== 0)) return `${heading}\n\n${a} !== ${b}\n`;
  return `${heading}\n+ actual - expected\n\n${difference(a.split('\n'), b.split('\n'))}`;
}

function messageFor({ actual, expected, operator }) {
  const a = show(actual);
  const after = (heading) =>
    a.length > 5 ? `${heading}\n\n${a}${a.includes('\n') ? '\n' : ''}` : `${heading} ${a}`;
  switch (operator) {
    case 'strictEqual':
    case 'deepStrictEqual':
      return unequalMessage(actual, expected, operator);
    case 'notStrictEqual':
      return after(
        `Expected "actual" ${isObject(actual) ? 'not to be reference-equal to "expected"' : 'to be strictly unequal to'}:`,
      );
    case 'notDeepStrictEqual':
      return after('Expected "actual" not to be strictly deep-equal to:');
    case 'deepEqual':
      return `Expected values to be loosely deep-equal:\n\n${a}\n\nshould loosely deep-equal\n\n${show(expected)}`;
    case 'notDeepEqual':
      return `Expected "actual" not to be loosely deep-equal to:\n\n${a}`;
    default:
      return `${a} ${operator} ${show(expected)}`;
  }
}

class AssertionError extends Error {
  constructor(options) {
    const { message, actual, expected, operator } = options;
    super(message ?? messageFor(options));
    hidden(this, { name: 'AssertionError' });
    this.stack = this.stack.replace(/^AssertionError/, 'AssertionError [ERR_ASSERTION]');
    const generatedMessage = options.generatedMessage ?? message == null;
    Object.assign(this, { generatedMessage, code: 'ERR_ASSERTION', actual, expected, operator });
  }

  toString() {
    return `${this.name} [${this.code}]: ${this.message}`;
  }
}

function fail(actual, expected, operator, message, usual) {
  if (message instanceof Error) throw message;
  const generatedMessage = message == null;
  throw new AssertionError({
    actual,
    expected,
    operator,
    generatedMessage,
    message: message ?? usual,
  });
}

const comparing = (operator, holds) => (actual, expected, message) => {
  if (!holds(actual, expected)) fail(actual, expected, operator, message);
};

const matching = (operator, wanted, complaint) => (text, pattern, message) => {
  if (typeof text === 'string' && pattern.test(text) === wanted) return;
  const usual = `The input ${complaint} the regular expression ${pattern}. Input:\n\n${inspect(text)}\n`;
  fail(text, pattern, operator, message, usual);
};

/** Why `error` is not the one expected, or undefined if it is. */
function mismatch(error, expected) {
  if (expected instanceof RegExp) {
    if (expected.test(String(error))) return undefined;
    return `The input did not match the regular expression ${expected}. Input:\n\n${inspect(String(error))}\n`;
  }
  if (typeof expected === 'function') {
    if (expected.prototype && error instanceof expected) return undefined;
    if (expected === Error || expected.prototype instanceof Error) {
      const found = `Received "${error?.constructor?.name}"\n\nError message:\n\n${error?.message}`;
      return `The error is expected to be an instance of "${expected.name}". ${found}`;
    }
    if (expected.call({}, error) === true) return undefined;
    return `The validation function is expected to return "true".\n\nCaught error:\n\n${error}`;
  }
  const keys = [
    ...Object.keys(expected),
    ...(expected instanceof Error ? ['name', 'message'] : []),
  ];
  const fits = (key) =>
    expected[key] instanceof RegExp && typeof error?.[key] === 'string'
      ? expected[key].test(error[key])
      : isDeepStrictEqual(error?.[key], expected[key]);
  const pick = (source) => Object.fromEntries(keys.map((key) => [key, source?.[key]]));
  return keys.every(fits)
    ? undefined
    : unequalMessage(pick(error), pick(expected), 'deepStrictEqual');
}

// `thrown` is a list of the one error, or empty.

function expectError(thrown, operator, noun, expected, message) {
  if (typeof expected === 'string') [expected, message] = [undefined, expected];
  if (!thrown.length) {
    const missing = `Missing expected ${noun}${expected?.name ? ` (${expected.name})` : ''}`;
    fail(undefined, expected, operator, message ? `${missing}: ${message}` : `${missing}.`);
  }
  const reason = expected && mismatch(thrown[0], expected);
  if (reason) fail(thrown[0], expected, operator, message, reason);
}

function expectNoError(thrown, operator, noun, expected, message) {
  if (typeof expected === 'string') [expected, message] = [undefined, expected];
  if (!thrown.length) return;
  if (expected && mismatch(thrown[0], expected)) throw thrown[0];
  const unwanted = `Got unwanted ${noun}${message ? `: ${message}` : '.'}`;
  fail(thrown[0], expected, operator, `${unwanted}\nActual message: "${thrown[0]?.message}"`);
}

function thrownBy(action) {
  expectType(action, 'function', 'fn');
  try {
    action();
    return [];
  } catch (error) {
    return [error];
  }
}

const rejectionOf = (action) =>
  (typeof action === 'function' ? action() : action).then(
    () => [],
    (error) => [error],
  );

const truthTest = () =>
  function ok(value, message) {
    if (!value) fail(value, true, '==', message, 'The expression evaluated to a falsy value');
  };

const isLooselyEqual = (a, b) => a == b || Object.is(a, b);
const not = (test) => (a, b) => !test(a, b);

const assert = Object.assign(truthTest(), {
  AssertionError,
  ok: truthTest(),
  fail: (message) => fail(undefined, undefined, 'fail', message, 'Failed'),
  equal: comparing('==', isLooselyEqual),
  notEqual: comparing('!=', not(isLooselyEqual)),
  strictEqual: comparing('strictEqual', Object.is),
  notStrictEqual: comparing('notStrictEqual', not(Object.is)),
  deepEqual: comparing('deepEqual', isDeepEqual),
  notDeepEqual: comparing('notDeepEqual', not(isDeepEqual)),
  deepStrictEqual: comparing('deepStrictEqual', isDeepStrictEqual),
  notDeepStrictEqual: comparing('notDeepStrictEqual', not(isDeepStrictEqual)),
  match: matching('match', true, 'did not match'),
  doesNotMatch: matching('doesNotMatch', false, 'was expected to not match'),
  throws: (action, ...rest) => expectError(thrownBy(action), 'throws', 'exception', ...rest),
  doesNotThrow: (action, ...rest) =>
    expectNoError(thrownBy(action), 'doesNotThrow', 'exception', ...rest),
  rejects: async (action, ...rest) =>
    expectError(await rejectionOf(action), 'rejects', 'rejection', ...rest),
  doesNotReject: async (action, ...rest) =>
    expectNoError(await rejectionOf(action), 'doesNotReject', 'rejection', ...rest),
  ifError(value) {
    if (value == null) return;
    fail(
      value,
      null,
      'ifError',
      `ifError got unwanted exception: ${value.message ?? inspect(value)}`,
    );
  },
});

assert.strict = Object.assign(truthTest(), assert, {
  equal: assert.strictEqual,
  notEqual: assert.notStrictEqual,
  deepEqual: assert.deepStrictEqual,
  notDeepEqual: assert.notDeepStrictEqual,
});
assert.strict.strict = assert.strict;

return { assert };
