// setTimeout and its family, and node:timers/promises.

const { expectType, hidden, resets } = load('basics');
const loop = load('loop');

/** Timers that have been used as numbers. */
const numbered = new Map();
resets.push(() => numbered.clear());
let lastNumber = 0;

class Handle {
  #entry;
  #holds = true;
  #arm;

  constructor(callback, values, delay, repeats) {
    expectType(callback, 'function', 'callback');
    const fire = () => {
      const entry = this.#entry;
      try {
        Reflect.apply(callback, this, values);
      } finally {
        if (repeats && this.#entry === entry) this.#arm();
      }
    };
    this.#arm = () => (this.#entry = loop.start(fire, delay, this.#holds));
    this.#arm();
  }

  #hold(holds) {
    this.#holds = holds;
    if (this.#entry) loop.hold(this.#entry, holds);
    return this;
  }

  ref() {
    return this.#hold(true);
  }

  unref() {
    return this.#hold(false);
  }

  hasRef() {
    return this.#holds;
  }

  refresh() {
    if (this.#entry) {
      loop.cancel(this.#entry);
      this.#arm();
    }
    return this;
  }

  close() {
    if (this.#entry) loop.cancel(this.#entry);
    this.#entry = undefined;
    return this;
  }
}

hidden(Handle.prototype, { [Symbol.dispose]: Handle.prototype.close });

class Immediate extends Handle {}

class Timeout extends Handle {
  #number;

  constructor(callback, values, delay, repeats) {
    const ms = Number(delay);
    super(callback, values, ms >= 1 && ms < 2 ** 31 ? Math.trunc(ms) : 1, repeats);
  }

  [Symbol.toPrimitive]() {
    this.#number ??= ++lastNumber;
    numbered.set(`${this.#number}`, this);
    return this.#number;
  }
}

function clear(timer) {
  (timer instanceof Handle ? timer : numbered.get(String(timer)))?.close();
}

const timers = {
  setTimeout: (callback, delay, ...values) => new Timeout(callback, values, delay, false),
  setInterval: (callback, delay, ...values) => new Timeout(callback, values, delay, true),
  setImmediate: (callback, ...values) => new Immediate(callback, values),
  clearTimeout: (timer) => clear(timer),
  clearInterval: (timer) => clear(timer),
  clearImmediate: (timer) => clear(timer),
};

function promised(schedule, value, { signal, ref = true } = {}) {
  const abortError = ({ reason }) =>
    new (load('internal/errors').AbortError)(undefined, { cause: reason });
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal);
    const abort = () => {
      timer.close();
      reject(abortError(signal));
    };
    const timer = schedule(() => {
      signal?.removeEventListener('abort', abort);
      resolve(value);
    });
    if (!ref) timer.unref();
    signal?.addEventListener('abort', abort, { once: true });
  });
}

const promises = {
  setTimeout: (delay, value, options) =>
    promised((done) => new Timeout(done, [], delay, false), value, options),
  setImmediate: (value, options) => promised((done) => new Immediate(done, []), value, options),
  async *setInterval(delay, value, options) {
    for (;;) yield await promises.setTimeout(delay, value, options);
  },
  scheduler: {
    wait: (delay, options) => promises.setTimeout(delay, undefined, options),
    yield: () => promises.setImmediate(),
  },
};

for (const name of ['setTimeout', 'setImmediate']) {
  hidden(timers[name], { [Symbol.for('nodejs.util.promisify.custom')]: promises[name] });
}

return { promises, timers };
