// Calls the addon's operations, which src/operations.h describes.
/** @import { Value } from '../index.js' */
import { createRequire } from 'node:module';
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import { ClosedError, errorOf } from './errors.js';
import { decode, Message } from './message.js';

/**
 * @typedef {object} Handle an object of the library's, which may not have been made yet
 * @typedef {[subject?: Handle, second?: Handle, third?: Handle, made?: Handle]} Handles
 * @typedef {Buffer | number | undefined | [Buffer?]} Reply a number is the length of one in the slab,
 * and an array holds a failure
 */

const addon = createRequire(import.meta.url)('../native/lib/ortet.node');

/** @type {string} */
export const version = addon.version;

/**
 * `weight` is about how many bytes the object keeps outside V8's heap.
 * @type {(isSandbox: boolean, weight: number) => Handle}
 */
export const newHandle = addon.handle;
/** @type {(handle: Handle, weight: number) => void} */
export const weigh = addon.weigh;
/** @type {(handle: Handle) => void} */
export const release = addon.release;

const [SLAB_BYTES, LEAST_ROOM] = [32 << 10, 1 << 10];
let slab = Buffer.alloc(0);
let slabUsed = 0;

/** @param {Function} way @param {unknown} args @param {Handles} handles @param {boolean} isBrief */
function call(way, args, handles, isBrief) {
  const message = args === undefined ? undefined : Message.of(args);
  if (slab.length - slabUsed < LEAST_ROOM) [slab, slabUsed] = [Buffer.alloc(SLAB_BYTES), 0];
  try {
    return way(message?.chunks, message?.nodes, isBrief, slab, slabUsed, ...handles);
  } catch (/** @type {Value} */ error) {
    throw error.code === 'ERR_ORTET_CLOSED' ? new ClosedError(error.message) : error;
  }
}

/** @param {Reply} reply */
function outcomeOf(reply) {
  if (typeof reply === 'number') {
    slabUsed += reply;
    return decode(slab, slabUsed - reply);
  }
  if (!Array.isArray(reply)) return reply && decode(reply);
  const [status, errno, message] = reply[0] ? decode(reply[0]) : ['NOMEM', 0, 'out of memory'];
  throw errorOf(status, errno, message);
}

/**
 * Does an operation on this thread, after any that it depends on.
 * @param {string} name @param {unknown} args @param {Handles} handles @returns {Value}
 */
export const perform = (name, args, handles) =>
  outcomeOf(call(addon.perform[name], args, handles, false));

// A brief operation is over before the event loop has turned. Without this limit, in milliseconds,
// a chain of them would keep it from timers and sockets.
const MOST_WITHOUT_TURN = 1;
/** @type {Promise<void> | undefined} */
let nextTurn;
let turnDue = 0;

/** A promise of the event loop's next turn, if that is due. */
function dueTurn() {
  if (nextTurn) return performance.now() > turnDue ? nextTurn : undefined;
  turnDue = performance.now() + MOST_WITHOUT_TURN;
  nextTurn = new Promise((resolve) => {
    setImmediate(() => {
      nextTurn = undefined;
      resolve();
    });
  });
}

/**
 * Does an operation on one of the addon's threads. It is queued before this returns.
 * @param {string} name @param {unknown} args @param {Handles} handles @returns {Promise<Value>}
 */
export async function submit(name, args, handles, isBrief = true) {
  const started = call(addon.submit[name], args, handles, isBrief);
  try {
    return outcomeOf(typeof started?.then === 'function' ? await started : started);
  } finally {
    const turn = dueTurn();
    if (turn) await turn;
  }
}
