/** @import * as api from '../index.js' */
/** @import { Sealed } from './message.js' */
import { inspect } from 'node:util';
import { GuestError } from './errors.js';

/** @type {Record<number, api.Call['kind']>} */
const CALL_KINDS = { 1: 'tool', 2: 'http', 3: 'store' };

/** @param {api.Value[]} fields @returns {api.Call} */
export function callOf([id, tool, args, kind, status, step, errorType, errorMessage]) {
  const plain = args.open(false);
  return { id, tool, args: plain, kind: CALL_KINDS[kind], status, step, errorType, errorMessage };
}

/** @implements {api.Failure} */
class Failure {
  #report;

  /** @param {api.Value[]} fields */
  constructor([kind, type, message, traceback, line, report]) {
    this.kind = kind;
    this.type = type;
    this.message = message;
    this.traceback = traceback;
    this.line = line || null;
    this.#report = report;
  }

  toString() {
    return this.#report;
  }
}

/** @param {api.Value[]} fields @returns {api.Summary} */
const summaryOf = ([json, ...pictures]) => ({
  json,
  pictures: pictures.map(([mediaType, data]) => ({ mediaType, data })),
});

/** @param {api.Value[]} fields */
const listsOf = ([displays, changes, calls, denied, pending]) => ({
  displays: displays ?? [],
  changes: changes ?? [],
  calls: calls.map(callOf),
  denied: denied.map(callOf),
  pending: pending.map(callOf),
});

/**
 * What a guest can make large is decoded only when it is read.
 * @implements {api.Result}
 */
export class Result {
  /** @type {Sealed} */
  #sealedValue;
  /** @type {Sealed} */
  #sealedLists;
  /** @type {api.Value} */
  #value;
  /** @type {api.Value} */
  #plain;
  /** @type {ReturnType<typeof listsOf> | undefined} */
  #decodedLists;

  /** @param {api.Value[]} event in the order of put_result, in src/run.c */
  constructor(event) {
    this.ok = event[1];
    this.text = event[2];
    this.stdout = event[3];
    this.stderr = event[4];
    this.truncated = event[5];
    this.exitCode = event[6];
    this.error = event[7] ? new Failure(event[7]) : null;
    this.rolledBack = event[8];
    this.stats = {
      duration: event[9],
      cpu: event[10],
      peakMemory: event[11],
      fuel: event[12],
      toolCalls: event[13],
    };
    this.#sealedValue = event[14];
    this.#sealedLists = event[15];
    this.summary = event[16] ? summaryOf(event[16]) : null;
  }

  get value() {
    this.#value ??= this.#sealedValue.open(true);
    return this.#value;
  }

  get plain() {
    this.#plain ??= this.#sealedValue.open(false);
    return this.#plain;
  }

  get #lists() {
    this.#decodedLists ??= listsOf(this.#sealedLists.open(false));
    return this.#decodedLists;
  }

  get displays() {
    return this.#lists.displays;
  }

  get changes() {
    return this.#lists.changes;
  }

  get calls() {
    return this.#lists.calls;
  }

  get denied() {
    return this.#lists.denied;
  }

  get pending() {
    return this.#lists.pending;
  }

  check() {
    if (!this.ok) throw new GuestError(this);
    return this;
  }

  toJSON() {
    return { ...this, value: this.plain, ...this.#lists };
  }

  [inspect.custom]() {
    return { ...this, value: this.value, ...this.#lists };
  }
}
