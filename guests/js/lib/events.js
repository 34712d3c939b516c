// node:events.

const { coded, expectType, hidden } = load('basics');

function abortError(signal) {
  const error = new Error('The operation was aborted', { cause: signal.reason });
  return Object.assign(error, { code: 'ABORT_ERR', name: 'AbortError' });
}

// A function, as older code calls it on `this`. Each list of listeners is replaced, never changed,
// so `emit` can walk one while its listeners come and go.
function EventEmitter() {}

const tables = new WeakMap();
const limits = new WeakMap();
const listOf = (emitter, name) => tables.get(emitter)?.get(name) ?? [];

function setList(emitter, name, list) {
  if (!tables.has(emitter)) tables.set(emitter, new Map());
  if (list.length) tables.get(emitter).set(name, list);
  else tables.get(emitter).delete(name);
}

function add(emitter, name, listener, first) {
  expectType(listener, 'function', 'listener');
  if (listOf(emitter, 'newListener').length) {
    emitter.emit('newListener', name, listener.listener ?? listener);
  }
  const list = listOf(emitter, name);
  setList(emitter, name, first ? [listener, ...list] : [...list, listener]);
  return emitter;
}

function onlyOnce(emitter, name, listener) {
  let fired = false;
  function wrapper(...values) {
    if (fired) return undefined;
    fired = true;
    emitter.removeListener(name, wrapper);
    return Reflect.apply(listener, emitter, values);
  }
  wrapper.listener = expectType(listener, 'function', 'listener');
  return wrapper;
}

Object.assign(EventEmitter.prototype, {
  on(name, listener) {
    return add(this, name, listener, false);
  },
  prependListener(name, listener) {
    return add(this, name, listener, true);
  },
  once(name, listener) {
    return this.on(name, onlyOnce(this, name, listener));
  },
  prependOnceListener(name, listener) {
    return this.prependListener(name, onlyOnce(this, name, listener));
  },
  removeListener(name, listener) {
    const list = listOf(this, name);
    const at = list.findLastIndex((known) => known === listener || known.listener === listener);
    if (at < 0) return this;
    setList(this, name, list.toSpliced(at, 1));
    if (listOf(this, 'removeListener').length) {
      this.emit('removeListener', name, listener.listener ?? listener);
    }
    return this;
  },
  removeAllListeners(name) {
    if (name === undefined) tables.delete(this);
    else setList(this, name, []);
    return this;
  },
  emit(name, ...values) {
    const list = listOf(this, name);
    if (name === 'error' && !list.length) {
      if (values[0] instanceof Error) throw values[0];
      const shown = load('inspect').inspect(values[0]);
      throw coded(Error, 'ERR_UNHANDLED_ERROR', `Unhandled error. (${shown})`);
    }
    for (const listener of list) Reflect.apply(listener, this, values);
    return list.length > 0;
  },
  listeners(name) {
    return listOf(this, name).map((listener) => listener.listener ?? listener);
  },
  rawListeners(name) {
    return [...listOf(this, name)];
  },
  listenerCount(name) {
    return listOf(this, name).length;
  },
  eventNames() {
    return [...(tables.get(this)?.keys() ?? [])];
  },
  setMaxListeners(count) {
    limits.set(this, count);
    return this;
  },
  getMaxListeners() {
    return limits.get(this) ?? EventEmitter.defaultMaxListeners;
  },
});
EventEmitter.prototype.addListener = EventEmitter.prototype.on;
EventEmitter.prototype.off = EventEmitter.prototype.removeListener;

/** Listens on an emitter or an EventTarget, and returns the function that stops listening. */
function listen(source, name, listener) {
  const [on, off] = source.on ? ['on', 'off'] : ['addEventListener', 'removeEventListener'];
  source[on](name, listener);
  return () => source[off](name, listener);
}

/** The arguments of each event in turn, until an error, an abort or an event named in `close`. */
function on(source, name, { signal, close = [] } = {}) {
  if (signal?.aborted) throw abortError(signal);
  let arrived = [];
  let ending;
  let wake = () => {};
  const end = (how) => {
    ending ??= how;
    for (const stop of stops) stop();
    wake();
  };
  const stops = [
    listen(source, name, (...values) => wake(arrived.push(values))),
    ...close.map((event) => listen(source, event, () => end({}))),
  ];
  if (source.on && name !== 'error') stops.push(listen(source, 'error', (error) => end({ error })));
  if (signal) stops.push(listen(signal, 'abort', () => end({ error: abortError(signal) })));

  async function* events() {
    try {
      while (arrived.length || !ending) {
        if (!arrived.length) await new Promise((resolve) => (wake = resolve));
        const batch = arrived;
        arrived = [];
        yield* batch;
      }
      if ('error' in ending) throw ending.error;
    } finally {
      end({});
    }
  }
  return events();
}

function once(source, name, { signal } = {}) {
  return new Promise((resolve, reject) => {
    if (signal?.aborted) throw abortError(signal);
    const settle = (how, value) => {
      for (const stop of stops) stop();
      how(value);
    };
    const stops = [listen(source, name, (...values) => settle(resolve, values))];
    if (source.on && name !== 'error')
      stops.push(listen(source, 'error', (e) => settle(reject, e)));
    if (signal) stops.push(listen(signal, 'abort', () => settle(reject, abortError(signal))));
  });
}

Object.assign(EventEmitter, { EventEmitter, defaultMaxListeners: 10, on, once });
hidden(EventEmitter, { getEventListeners: (emitter, name) => emitter.listeners(name) });

return { EventEmitter, abortError };
