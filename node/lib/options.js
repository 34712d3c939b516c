// Checks what callers give. The addon trusts the types that it is sent.
/** @import { Value } from '../index.js' */
import { readFileSync, statSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect, types } from 'node:util';
import { FileError, InvalidError, PolicyError } from './errors.js';
import { Message } from './message.js';

/** @typedef {(given: Value, what: string) => Value} Reader */

/** Text is not shown, since it may be a secret. @param {unknown} given */
const shown = (given) =>
  typeof given === 'string' ? 'this text' : inspect(given, { depth: -1 }).slice(0, 80);

/** @param {string} wanted @param {(given: Value) => boolean} fits @returns {Reader} */
export const reader = (wanted, fits) => (given, what) => {
  if (fits(given)) return given;
  throw new InvalidError(`${what} must be ${wanted}, not ${shown(given)}`);
};

/** @param {unknown} given */
const isRecord = (given) =>
  Object.prototype.toString.call(given) === '[object Object]' ||
  types.isModuleNamespaceObject(given);
/** @param {unknown} given */
const isName = (given) => typeof given === 'string' && !given.includes('\0');

export const flag = reader('true or false', (given) => typeof given === 'boolean');
export const callable = reader('a function', (given) => typeof given === 'function');
export const record = reader('an object', isRecord);
export const name = reader('a string with no NUL', isName);
export const bytes = reader('a Uint8Array', types.isUint8Array);
const array = reader('an array', Array.isArray);
const textOrBytes = reader(
  'a string or a Uint8Array',
  (given) => typeof given === 'string' || types.isUint8Array(given),
);

/** @type {Reader} */
export const contents = (given, what) =>
  typeof given === 'string' ? given.toWellFormed() : textOrBytes(given, what);

/** @param {number} least @param {number} most */
export const whole = (least, most = 2 ** 32 - 1) =>
  reader(
    `a whole number from ${least} to ${most}`,
    (given) => Number.isInteger(given) && given >= least && given <= most,
  );

/** @param {string[]} choices */
export const oneOf = (...choices) =>
  reader(`one of '${choices.join("', '")}'`, (given) => choices.includes(given));

export const duration = reader(
  "seconds above 0, or text such as '500ms'",
  (given) => isName(given) || (Number.isFinite(given) && given > 0),
);
const size = reader(
  "a whole number of bytes above 0, or text such as '512M'",
  (given) => isName(given) || (Number.isSafeInteger(given) && given > 0),
);

/** Absolute, since it may be opened later, from another working directory. @type {Reader} */
export const hostPath = (given, what) =>
  resolve(name(given instanceof URL ? fileURLToPath(given) : given, what));

/** @param {Reader} read @returns {Reader} */
export const listOf = (read) => (given, what) =>
  array(given, what).map((/** @type {unknown} */ each, /** @type {number} */ index) =>
    read(each, `${what}[${index}]`),
  );

/** Reads an object's entries as a list. @param {Reader} read */
export const entriesOf = (read) => (/** @type {unknown} */ given, /** @type {string} */ what) =>
  Object.entries(record(given, what)).map(([key, each]) => [
    name(key, `a key of ${what}`),
    read(each, `${what}[${JSON.stringify(key)}]`),
  ]);

/**
 * Reads an object that has no other keys. Undefined and null stand for leaving one out.
 * @param {Record<string, Reader>} readers @param {string[]} needed @returns {Reader}
 */
export const fieldsOf =
  (readers, ...needed) =>
  (given, what) => {
    /** @type {Record<string, unknown>} */
    const read = {};
    for (const key in record(given ?? read, what)) {
      if (!Object.hasOwn(readers, key)) {
        const known = Object.keys(readers).join(', ');
        throw new InvalidError(`${what} cannot have "${key}"; the choices are ${known}`);
      }
      const each = given[key];
      if (each !== undefined && each !== null) read[key] = readers[key](each, `${what}.${key}`);
    }
    const missing = needed.find((key) => !(key in read));
    if (missing) throw new InvalidError(`${what} needs "${missing}"`);
    return read;
  };

export const limits = fieldsOf({
  timeout: duration,
  cpu: duration,
  toolWait: duration,
  output: size,
  memory: size,
  disk: size,
  fuel: whole(1, Number.MAX_SAFE_INTEGER),
  toolCalls: whole(1),
  processes: whole(1),
});

/** A copy, so that the caller's later changes reach no fork. @type {Reader} */
export const document = (given, what) => Message.of(record(given, what));

const MOST_POLICY_BYTES = 64 << 20;

/** @param {string} path */
function policyFile(path) {
  let data;
  try {
    data = statSync(path).size > MOST_POLICY_BYTES ? undefined : readFileSync(path);
  } catch (/** @type {Value} */ error) {
    throw new FileError(`cannot read the policy: ${error.message}`, { code: error.code });
  }
  if (!data) throw new PolicyError(`${path}: a policy may be at most 64 MiB`);
  // PowerShell's redirection writes UTF-16.
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[data.toString('hex', 0, 2)];
  return encoding ? new TextDecoder(encoding).decode(data) : data;
}

/** An object, JSON text or a path. The library reads the JSON. @type {Reader} */
export function policy(given, what) {
  if (typeof given === 'string' && /^\s*([{[]|$)|\n/.test(given)) return given;
  const isPath = typeof given === 'string' || given instanceof URL;
  return isPath ? policyFile(hostPath(given, what)) : document(given, what);
}
