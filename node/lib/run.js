// One run. The guest computes on the addon's threads, a stretch at a time (src/run.c), and between
// stretches its output, calls and sleeps are dealt with here.
/** @import { CallContext, Result as Outcome, ResumeOptions, Value } from '../index.js' */
/** @import { Handle } from './addon.js' */
/** @import { Grants } from './grants.js' */
import { performance } from 'node:perf_hooks';
import { StringDecoder } from 'node:string_decoder';
import { clearTimeout, setTimeout } from 'node:timers';
import { submit } from './addon.js';
import { callOf, Result } from './result.js';

// The library's ortet_event_kind.
const [DONE, OUTPUT, SLEEP, CALL] = [1, 2, 5, 6];

// Between two stretches a run is charged for its own sleeps and callbacks, and for these seconds
// more. The rest of that time it waited for its turn.
const HANDOVER = 0.0005;
const TIMER_LATENESS = 0.001;
const LONGEST_SLEEP = 3600;

const seconds = () => performance.now() / 1000;

/** @implements {CallContext} */
class Context {
  /** @type {AbortController | undefined} few tools want it, and it is dear to make */
  #controller;
  #isOver = false;

  get signal() {
    this.#controller ??= new AbortController();
    if (this.#isOver) this.#controller.abort();
    return this.#controller.signal;
  }

  /** @param {Context} context */
  static end(context) {
    context.#isOver = true;
    context.#controller?.abort();
  }
}

export class Run {
  /** @type {Outcome | undefined} once it has ended, even if its promise rejects */
  result;
  #handle;
  #grants;
  #options;
  /** @type {object[]} */
  #replies = [];
  #mustInterrupt = false;
  /** @type {{ error: unknown } | undefined} what to reject with, once the guest has stopped */
  #failure;
  /** @type {(() => void) | undefined} ends a wait */
  #wake;
  /** @type {Context | undefined} */
  #context;
  /** @type {Record<'stdout' | 'stderr', StringDecoder> | undefined} */
  #decoders;

  /** @param {Handle} handle @param {Grants | undefined} grants @param {ResumeOptions} options */
  constructor(handle, grants, options) {
    this.#handle = handle;
    this.#grants = grants;
    this.#options = options;
  }

  interrupt() {
    this.#mustInterrupt = true;
    this.#wake?.();
  }

  /** @param {'start' | 'resume'} operation @param {object} args @returns {Promise<Outcome>} */
  async finish(operation, args) {
    const { signal, summarize } = this.#options;
    signal?.throwIfAborted();
    const onAbort = () => this.interrupt();
    signal?.addEventListener('abort', onAbort);
    try {
      /** @type {Value[][]} */
      let events = await submit(operation, args, [this.#handle]);
      for (let interrupt = false; ; ) {
        const last = /** @type {Value[]} */ (events.pop());
        let own = events.length ? await this.#take(events) : 0;
        if (last[0] === DONE) {
          this.result = new Result(last);
          if (this.#decoders) await this.#flush();
          // A run that ended before it could be stopped has a result, which is not to be lost.
          if (interrupt) signal?.throwIfAborted();
          if (this.#failure) throw this.#failure.error;
          return this.result;
        }
        const [kind, wait, endedAt] = last;
        if (wait > own && !this.#replies.length && !(this.#mustInterrupt && !interrupt)) {
          own += await this.#sleep(Math.min(wait - own, LONGEST_SLEEP));
        }
        const isNew = this.#mustInterrupt && !interrupt;
        interrupt = this.#mustInterrupt;
        const replies = this.#replies.splice(0);
        const next = { due: endedAt + own + HANDOVER, replies, interrupt: isNew, summarize };
        events = await submit('goOn', next, [this.#handle], kind === SLEEP);
      }
    } finally {
      signal?.removeEventListener('abort', onAbort);
      if (this.#context) Context.end(this.#context);
    }
  }

  /** Returns the seconds that count as the run's own. @param {number} duration */
  async #sleep(duration) {
    const began = seconds();
    let timer;
    await new Promise((wake) => {
      this.#wake = () => wake(undefined);
      timer = setTimeout(wake, Math.ceil(duration * 1000));
    });
    clearTimeout(timer);
    this.#wake = undefined;
    return Math.min(seconds() - began, duration + TIMER_LATENESS);
  }

  /** Returns the seconds that it took. @param {Value[][]} events */
  async #take(events) {
    const began = seconds();
    for (const [kind, number, data] of events) {
      if (kind === OUTPUT) {
        this.#decoders ??= { stdout: new StringDecoder(), stderr: new StringDecoder() };
        const stream = number === 1 ? 'stdout' : 'stderr';
        const taking = this.#show(stream, this.#decoders[stream].write(data));
        if (taking) await taking;
      } else if (!this.#mustInterrupt) {
        this.#ask(kind, number, data);
      }
    }
    return seconds() - began;
  }

  /** @param {number} kind @param {number} index @param {Value[]} call */
  #ask(kind, index, call) {
    const [id, , args] = call;
    const post = (/** @type {object} */ reply) => {
      this.#replies.push({ id, ...reply });
      this.#wake?.();
    };
    this.#context ??= new Context();
    if (kind === CALL) this.#grants?.callTool(index, () => args.open(true), this.#context, post);
    else this.#grants?.askStep(index, () => callOf(call), this.#context, post);
  }

  /** @param {unknown} error */
  #fail(error) {
    this.#failure ??= { error };
    this.interrupt();
  }

  /**
   * Returns a promise if onOutput does. An interrupt does not wait for that.
   * @param {'stdout' | 'stderr'} stream @param {string} text
   */
  #show(stream, text) {
    if (!text || this.#failure) return;
    try {
      /** @type {Value} */
      const returned = this.#options.onOutput?.(stream, text);
      if (typeof returned?.then !== 'function') return;
      const shown = Promise.resolve(returned).catch((error) => this.#fail(error));
      return new Promise((goOn) => {
        this.#wake = () => this.#mustInterrupt && goOn(undefined);
        this.#wake();
        shown.then(goOn);
      });
    } catch (error) {
      this.#fail(error);
    }
  }

  async #flush() {
    await this.#show('stdout', this.#decoders?.stdout.end() ?? '');
    await this.#show('stderr', this.#decoders?.stderr.end() ?? '');
  }
}
