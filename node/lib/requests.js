// The arguments of runs, resumptions and HTTP requests, as the addon takes them.
/** @import * as api from '../index.js' */
import { InvalidError, RequestError } from './errors.js';
import { Answer, replyOf } from './grants.js';
import { Message } from './message.js';
import * as read from './options.js';

const signal = read.reader('an AbortSignal', (given) => given instanceof AbortSignal);
const SHARED = { signal, onOutput: read.callable, summarize: read.whole(1) };

export const readResumeOptions = read.fieldsOf(SHARED);

export const readRunOptions = read.fieldsOf({
  ...SHARED,
  timeout: read.duration,
  stdin: read.contents,
  inputs: (given, what) => Message.typed(read.record(given, what)),
  name: read.name,
  args: read.listOf(read.name),
  check: read.flag,
});

/** Leaves out the options that stay in JavaScript. @param {api.ResumeOptions} options */
export const forAddon = ({ signal: _, onOutput, ...rest }) => ({ ...rest, streams: !!onOutput });

/** @param {api.Decisions} decisions */
export function readDecisions(decisions) {
  const isMap = decisions instanceof Map;
  const pairs = isMap ? [...decisions] : Object.entries(read.record(decisions, 'decisions'));
  /** @type {Record<'decisions' | 'answers', object[]>} */
  const lists = { decisions: [], answers: [] };
  for (const [key, decision] of pairs) {
    const id = read.whole(1)(Number(key), "a call's id");
    if (decision instanceof Answer) lists.answers.push({ id, ...replyOf(decision) });
    else lists.decisions.push({ id, approved: read.flag(decision, 'a decision') });
  }
  return lists;
}

export const readHttpOptions = read.fieldsOf({
  headers: (given) => [...new Headers(given)],
  body: (given, what) => Buffer.from(read.contents(given, what)),
  timeout: read.duration,
  signal,
});

/** @param {api.Result} result @returns {api.Response} */
export function responseOf(result) {
  if (result.error) {
    const { kind, type, message } = result.error;
    if (type === 'HTTPDenied' || type === 'TypeError') throw new InvalidError(message);
    const timedOut = kind === 'timeout' ? 'ETIMEDOUT' : undefined;
    const code = type === 'ConnectionRefused' ? 'ECONNREFUSED' : timedOut;
    throw new RequestError(message, { code });
  }
  const { status, reason, headers, body } = result.check().value;
  return { status, reason, headers: new Headers(headers), body };
}
