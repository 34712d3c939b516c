// Event, EventTarget and AbortController.

const { hidden, showAs, tag, wrongType } = load('basics');
const { performance } = load('performance');
const loop = load('loop');

/** By event: what changes while it is dispatched. */
const states = new WeakMap();

class Event {
  constructor(type, options = {}) {
    const flags = ['bubbles', 'cancelable', 'composed'].map((name) => [
      name,
      Boolean(options?.[name]),
    ]);
    states.set(this, {
      ...Object.fromEntries(flags),
      ...{
        type: `${type}`,
        timeStamp: performance.now(),
        defaultPrevented: false,
        isTrusted: false,
      },
      ...{
        target: null,
        currentTarget: null,
        eventPhase: 0,
        cancelBubble: false,
        isStopped: false,
      },
    });
  }

  preventDefault() {
    if (this.cancelable) states.get(this).defaultPrevented = true;
  }

  stopPropagation() {
    states.get(this).cancelBubble = true;
  }

  stopImmediatePropagation() {
    Object.assign(states.get(this), { cancelBubble: true, isStopped: true });
  }
}

const FIELDS =
  'type bubbles cancelable composed timeStamp defaultPrevented isTrusted target currentTarget eventPhase cancelBubble';
for (const name of FIELDS.split(' ')) {
  hidden(Event.prototype, {
    get [name]() {
      return states.get(this)[name];
    },
  });
}

class CustomEvent extends Event {
  #detail;

  constructor(type, options = {}) {
    super(type, options);
    this.#detail = options?.detail ?? null;
  }

  get detail() {
    return this.#detail;
  }
}

const captures = (options) => Boolean(typeof options === 'object' ? options?.capture : options);

class EventTarget {
  #listeners = new Set();

  #find(type, callback, options) {
    return this.#listeners
      .values()
      .find(
        (known) =>
          known.type === `${type}` &&
          known.callback === callback &&
          known.captures === captures(options),
      );
  }

  addEventListener(type, callback, options) {
    if (!callback || options?.signal?.aborted || this.#find(type, callback, options)) return;
    const listener = {
      type: `${type}`,
      callback,
      once: options?.once,
      captures: captures(options),
    };
    this.#listeners.add(listener);
    options?.signal?.addEventListener('abort', () => this.#listeners.delete(listener));
  }

  removeEventListener(type, callback, options) {
    this.#listeners.delete(this.#find(type, callback, options));
  }

  dispatchEvent(event) {
    const state = states.get(event);
    if (!state) throw wrongType('event', 'an instance of Event', event);
    Object.assign(state, { target: this, currentTarget: this, eventPhase: 2, isStopped: false });
    for (const listener of [...this.#listeners]) {
      if (listener.type !== state.type || state.isStopped || !this.#listeners.has(listener))
        continue;
      if (listener.once) this.#listeners.delete(listener);
      try {
        if (typeof listener.callback === 'function') listener.callback.call(this, event);
        else listener.callback.handleEvent(event);
      } catch (error) {
        loop.nextTick(() => {
          throw error;
        });
      }
    }
    Object.assign(state, { currentTarget: null, eventPhase: 0 });
    return !state.defaultPrevented;
  }
}

const PRIVATE = Symbol('private');
let abort;

class AbortSignal extends EventTarget {
  #aborted = false;
  #reason;
  #handler = null;
  #callHandler = (event) => this.#handler?.(event);

  static {
    abort = (signal, reason = new DOMException('This operation was aborted', 'AbortError')) => {
      if (signal.#aborted) return signal;
      signal.#aborted = true;
      signal.#reason = reason;
      signal.dispatchEvent(new Event('abort'));
      return signal;
    };
  }

  constructor(key) {
    if (key !== PRIVATE) throw new TypeError('Illegal constructor');
    super();
  }

  static abort(reason) {
    return abort(new AbortSignal(PRIVATE), reason);
  }

  static timeout(ms) {
    const signal = new AbortSignal(PRIVATE);
    const reason = new DOMException('The operation was aborted due to timeout', 'TimeoutError');
    loop.start(() => abort(signal, reason), Math.max(Math.trunc(ms) || 1, 1), false);
    return signal;
  }

  static any(signals) {
    const signal = new AbortSignal(PRIVATE);
    for (const source of signals) {
      if (source.aborted) return abort(signal, source.reason);
      source.addEventListener('abort', () => abort(signal, source.reason));
    }
    return signal;
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  get onabort() {
    return this.#handler;
  }

  set onabort(handler) {
    this.#handler = handler;
    this.addEventListener('abort', this.#callHandler);
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }
}

class AbortController {
  #signal = new AbortSignal(PRIVATE);

  get signal() {
    return this.#signal;
  }

  abort(reason) {
    abort(this.#signal, reason);
  }
}

const exported = { AbortController, AbortSignal, CustomEvent, Event, EventTarget };
for (const type of Object.values(exported)) tag(type);
showAs(AbortController, ['signal']);
showAs(AbortSignal, ['aborted']);
showAs(Event, ['type', 'defaultPrevented', 'cancelable', 'timeStamp']);
showAs(EventTarget, []);

return exported;
