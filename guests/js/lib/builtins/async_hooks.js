// node:async_hooks. node's own follows V8's promises one by one; here each callback inherits a
// frame, which has the innermost AsyncResource and the stores of every AsyncLocalStorage.

const { expectType } = load('basics');
const { bound, context } = load('loop');

const TOP = { resource: {}, id: 1, trigger: 0, stores: new Map() };
const listeners = new Set();
let lastId = TOP.id;

const frame = () => context.current ?? TOP;

function enter(next) {
  native.wake();
  native.wrapReactions(bound);
  context.current = next;
}

function within(next, callback, self, values) {
  const outer = context.current;
  enter(next);
  try {
    return Reflect.apply(callback, self, values);
  } finally {
    context.current = outer;
  }
}

function announce(event, ...values) {
  for (const callbacks of listeners) callbacks[event]?.(...values);
}

class AsyncResource {
  #frame;

  constructor(type, options = {}) {
    expectType(type, 'string', 'type');
    const trigger = typeof options === 'number' ? options : (options.triggerAsyncId ?? frame().id);
    this.#frame = { resource: this, id: ++lastId, trigger, stores: frame().stores };
    announce('init', lastId, type, trigger, this);
  }

  runInAsyncScope(callback, self, ...values) {
    announce('before', this.#frame.id);
    try {
      return within(this.#frame, callback, self, values);
    } finally {
      announce('after', this.#frame.id);
    }
  }

  emitDestroy() {
    announce('destroy', this.#frame.id);
    return this;
  }

  asyncId() {
    return this.#frame.id;
  }

  triggerAsyncId() {
    return this.#frame.trigger;
  }

  bind(callback, self) {
    expectType(callback, 'function', 'fn');
    const resource = this;
    function inScope(...values) {
      return resource.runInAsyncScope(callback, self ?? this, ...values);
    }
    return Object.defineProperty(inScope, 'length', { value: callback.length });
  }

  static bind(callback, type, self) {
    return new AsyncResource(type || callback.name || 'bound-anonymous-fn').bind(callback, self);
  }
}

class AsyncLocalStorage {
  /** Stores are kept under this, so that `disable` can forget them all. */
  #key = {};

  #with(store) {
    return { ...frame(), stores: new Map(frame().stores).set(this.#key, store) };
  }

  getStore() {
    return frame().stores.get(this.#key);
  }

  run(store, callback, ...values) {
    return within(this.#with(store), callback, null, values);
  }

  exit(callback, ...values) {
    return this.run(undefined, callback, ...values);
  }

  enterWith(store) {
    enter(this.#with(store));
  }

  disable() {
    this.#key = {};
  }

  static bind(callback) {
    return AsyncResource.bind(callback);
  }

  static snapshot() {
    return AsyncResource.bind((callback, ...values) => callback(...values));
  }
}

const createHook = (callbacks) => ({
  enable() {
    listeners.add(callbacks);
    return this;
  },
  disable() {
    listeners.delete(callbacks);
    return this;
  },
});

return {
  ...{ AsyncLocalStorage, AsyncResource, createHook },
  executionAsyncId: () => frame().id,
  executionAsyncResource: () => frame().resource,
  triggerAsyncId: () => frame().trigger,
};
