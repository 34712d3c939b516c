// fs.watch and fs.watchFile. The kernel reports no changes, so both look at intervals.

const { toUv } = load('bindings/uv');
const loop = load('loop');

const INTERVAL = 20;

class Watcher {
  #timer;
  #holds = true;

  repeat(look, interval) {
    this.#timer = loop.start(
      () => {
        this.repeat(look, interval);
        look();
      },
      interval,
      this.#holds,
    );
    return 0;
  }

  get initialized() {
    return Boolean(this.#timer);
  }

  #hold(holds) {
    this.#holds = holds;
    if (this.#timer) loop.hold(this.#timer, holds);
  }

  ref() {
    this.#hold(true);
  }

  unref() {
    this.#hold(false);
  }

  close() {
    if (this.#timer) loop.cancel(this.#timer);
    this.#timer = undefined;
  }

  getAsyncId() {
    return 0;
  }
}

class StatWatcher extends Watcher {
  constructor(isBig) {
    super();
    this.Fields = isBig ? BigInt64Array : Float64Array;
  }

  start(path, interval) {
    const isBig = this.Fields === BigInt64Array;
    const read = () => load('bindings/fs').stat(path, isBig, undefined, false)?.slice();
    const absent = new this.Fields(18);
    const [ACCESSED, MODIFIED] = [10, 12];
    const key = (fields) => `${fields?.subarray(0, ACCESSED)} ${fields?.subarray(MODIFIED)}`;
    let before = read();
    return this.repeat(() => {
      const [now, earlier] = [read(), before];
      before = now;
      if (key(now) === key(earlier)) return;
      this.onchange(now ? 0 : -1, this.Fields.of(...(now ?? absent), ...(earlier ?? absent)));
    }, interval || 1);
  }
}

/** By name: what would differ after a change. */
function survey(path, recursive) {
  const { lstatSync, readdirSync, statSync } = load('fs');
  const mark = (status) => (status.isDirectory() ? '' : `${status.size} ${status.ctimeMs}`);
  const top = statSync(path, { throwIfNoEntry: false });
  if (!top?.isDirectory()) return new Map(top && [[load('path').basename(path), mark(top)]]);
  const names = readdirSync(path, { recursive });
  return new Map(names.map((name) => [name, mark(lstatSync(`${path}/${name}`))]));
}

class FSEvent extends Watcher {
  start(given, persistent, recursive, encoding) {
    const path = load('path').resolve(`${given}`);
    const found = native.stat(path.slice(1) || '.', true, new Uint8Array(64));
    if (found < 0) return toUv(found);
    if (!persistent) this.unref();
    let before = survey(path, recursive);
    return this.repeat(() => {
      const [now, earlier] = [survey(path, recursive), before];
      before = now;
      for (const name of new Set([...earlier.keys(), ...now.keys()])) {
        const shown = encoding === 'buffer' ? load('buffer').Buffer.from(name) : name;
        const report = (kind) => this.initialized && this.onchange(0, kind, shown);
        if (now.has(name) !== earlier.has(name)) report('rename');
        const isWritten = now.get(name) && (earlier.has(name) || !now.get(name).startsWith('0 '));
        if (isWritten && now.get(name) !== earlier.get(name)) report('change');
      }
    }, INTERVAL);
  }
}

return { FSEvent, StatWatcher };
