// What a sandbox's guests may reach, and the host's functions that answer their calls.
/** @import { Call, CallContext, Check, StandardSchema, ToolFunction, Value } from '../index.js' */
/** @import { Handle } from './addon.js' */
/** @import { Reader } from './options.js' */
import { types } from 'node:util';
import { newHandle, perform } from './addon.js';
import { InvalidError } from './errors.js';
import { Message } from './message.js';
import * as read from './options.js';

export const WAIT = Symbol('ortet.WAIT');

export class Deny {
  /** @param {string} reason */
  constructor(reason) {
    this.reason = read.name(reason, 'reason');
  }
}

export class Answer {
  /** @param {unknown} value */
  constructor(value) {
    this.value = value;
  }
}

// ---- Options.

// The library asks a step of this name only where the policy says "approve".
const APPROVAL = 'approve';

/**
 * JSON Schema cannot state all that such a schema checks, so it also sees the arguments itself.
 * @param {ToolFunction} fn @param {StandardSchema['~standard']} standard @returns {ToolFunction}
 */
const validated = (fn, standard) => async (args, context) => {
  const outcome = await standard.validate(args);
  if (outcome.issues) throw new TypeError(outcome.issues.map((each) => each.message).join('; '));
  return fn(outcome.value, context);
};

const readToolFields = read.fieldsOf(
  { fn: read.callable, description: read.name, schema: (given) => given, returns: read.document },
  'fn',
);

/** @type {Reader} */
function readTool(given, what) {
  const tool = readToolFields(typeof given === 'function' ? { fn: given } : given, what);
  const standard = tool.schema?.['~standard'];
  if (standard) {
    if (!standard.jsonSchema) throw new InvalidError(`${what}.schema cannot give its JSON Schema`);
    tool.fn = validated(tool.fn, standard);
    tool.schema = standard.jsonSchema.input({ target: 'draft-2020-12' });
  }
  if (tool.schema !== undefined) tool.schema = read.document(tool.schema, `${what}.schema`);
  return tool;
}

const readStepFields = read.fieldsOf(
  { check: read.callable, name: read.name, tools: read.name },
  'check',
);

/** @type {Reader} */
function readStep(given, what) {
  const step = readStepFields(typeof given === 'function' ? { check: given } : given, what);
  step.name ??= step.check.name || 'check';
  if (step.name !== APPROVAL) return step;
  throw new InvalidError('a step cannot be named "approve": rename it, or give it as `approve`');
}

/** @type {Reader} */
function readSecrets(given, what) {
  const origins = read.entriesOf(read.entriesOf(read.name))(given, what);
  return origins.flatMap(([origin, headers]) =>
    headers.map((/** @type {string[]} */ [header, value]) => ({ origin, header, value })),
  );
}

/** @type {Record<string, Reader>} */
export const GRANT_READERS = {
  tools: (given, what) =>
    read
      .entriesOf(readTool)(given, what)
      .map(([name, tool]) => ({ name, ...tool })),
  policy: read.policy,
  approve: read.callable,
  steps: read.listOf(readStep),
  secrets: readSecrets,
  registries: (given, what) => (typeof given === 'boolean' ? given : read.document(given, what)),
  caFile: read.hostPath,
  audit: read.hostPath,
};

// ---- Replies.

const [PASS, DENY, MAKE_PENDING] = [1, 2, 3];

/** @param {unknown} text */
const cText = (text) => `${text}`.replaceAll('\0', '\ufffd').toWellFormed();

/** @type {(given: unknown) => boolean} */
const isError = (given) => types.isNativeError(given) || given instanceof Error;

/** What a guest is told of anything that was thrown. @param {Value} error */
function told(error) {
  try {
    if (!isError(error)) {
      return { type: 'Error', message: cText(error?.message ?? String(error)) };
    }
    const type = error.name === 'Error' ? error.constructor.name : error.name;
    return { type: cText(type), message: cText(error.message) };
  } catch {
    return { type: 'Error', message: 'an error that cannot be shown' };
  }
}

/** @param {unknown} value */
function answerOf(value) {
  try {
    return { answer: Message.typed(value) };
  } catch (error) {
    return { type: 'TypeError', message: told(error).message };
  }
}

/** @param {unknown} returned */
function verdictOf(returned) {
  if (returned instanceof Deny) return { verdict: DENY, message: cText(returned.reason) };
  if (returned === WAIT) return { verdict: MAKE_PENDING };
  if (typeof returned === 'boolean') return { verdict: returned ? PASS : DENY };
  return { verdict: DENY, message: `it returned ${typeof returned} in place of true or false` };
}

/** @param {unknown} error */
function refusalOf(error) {
  const { type, message } = told(error);
  return { verdict: DENY, message: `${type}: ${message}` };
}

/**
 * Gives `post` the reply, at once unless `ask` returns a promise.
 * @param {() => Value} ask @param {(returned: unknown) => object} onValue
 * @param {(error: unknown) => object} onError @param {(reply: object) => void} post
 */
function reply(ask, onValue, onError, post) {
  try {
    const returned = ask();
    if (typeof returned?.then !== 'function') post(onValue(returned));
    else Promise.resolve(returned).then(onValue, onError).then(post);
  } catch (error) {
    post(onError(error));
  }
}

/** @param {Answer} answer */
export const replyOf = ({ value }) =>
  isError(value) ? told(value) : { answer: Message.typed(value) };

export class Grants {
  #parts;
  /** @type {Handle} */
  handle;

  /** @param {Grants | undefined} parent @param {Record<string, Value>} given the parts to replace */
  constructor(parent, given) {
    /** @type {Record<string, Value>} */
    const parts = { ...(parent ? parent.#parts : {}), ...given };
    this.#parts = parts;
    // The library always has a step for approval, so a new approver needs no new grants.
    if (parent && Object.keys(given).join() === 'approve') {
      this.handle = parent.handle;
      return;
    }
    const steps = [...(parts.steps ?? []), { name: APPROVAL }];
    const args = {
      ...parts,
      tools: parts.tools?.map((/** @type {object} */ tool) => ({ ...tool, fn: undefined })),
      steps: steps.map(({ name, tools }) => ({ name, tools })),
      approve: undefined,
      waivesSteps: 'steps' in parts,
    };
    this.handle = newHandle(false, 4 << 10);
    perform('newGrants', args, [undefined, undefined, undefined, this.handle]);
  }

  /**
   * @param {number} index @param {() => unknown} args @param {CallContext} context
   * @param {(reply: object) => void} post
   */
  callTool(index, args, context, post) {
    /** @type {ToolFunction} */
    const fn = this.#parts.tools[index].fn;
    reply(() => fn(args(), context), answerOf, told, post);
  }

  /**
   * @param {number} index @param {() => Call} call @param {CallContext} context
   * @param {(reply: object) => void} post
   */
  askStep(index, call, context, post) {
    /** @type {Check} */
    const check = this.#parts.steps?.[index]?.check ?? this.#parts.approve ?? (() => WAIT);
    reply(() => check(call(), context), verdictOf, refusalOf, post);
  }
}
