// The streams of standard input and output and of files, whose data is always at hand.

const { bytesOf } = load('basics');
const { Buffer } = load('buffer');
const { EventEmitter } = load('events');
const { TextDecoder } = load('text');
const loop = load('loop');

const soon = (callback) => loop.start(callback, undefined, true);

class ReadStream extends EventEmitter {
  #source;
  #encoding;
  #decoder;
  #isPaused = false;
  #isScheduled = false;
  #buffered = [];
  readableEnded = false;
  destroyed = false;

  /** `source.read()` gives the next bytes, and none at the end. `source.close` is optional. */
  constructor(source) {
    super();
    this.#source = source;
  }

  setEncoding(encoding) {
    this.#encoding = encoding;
    // Characters of the other encodings never span two chunks, or need the whole input.
    this.#decoder = /^utf-?8$/i.test(encoding) && new TextDecoder('utf-8', { ignoreBOM: true });
    return this;
  }

  /** The next chunk, or null at the end. */
  #next() {
    for (;;) {
      const bytes = this.#source.read();
      const isLast = bytes.length === 0;
      let chunk = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      if (this.#decoder) chunk = this.#decoder.decode(bytes, { stream: !isLast });
      else if (this.#encoding) chunk = chunk.toString(this.#encoding);
      if (chunk.length || isLast) return chunk.length ? chunk : null;
    }
  }

  #step() {
    this.#isScheduled = false;
    const pulls = this.listenerCount('readable') > 0;
    if (this.destroyed || (this.#isPaused && !pulls)) return;
    let chunk;
    try {
      chunk = this.#next();
    } catch (error) {
      this.destroy(error);
      return;
    }
    if (chunk !== null) this.#buffered.push(chunk);
    if (pulls) this.emit('readable');
    else while (this.#buffered.length) this.read();
    if (chunk !== null) return this.#schedule();
    this.readableEnded = true;
    this.emit('end');
    this.destroy();
  }

  #schedule() {
    if (!this.#isScheduled) soon(() => this.#step());
    this.#isScheduled = true;
  }

  read() {
    const chunk = this.#buffered.shift() ?? null;
    if (chunk !== null) this.emit('data', chunk);
    return chunk;
  }

  on(name, listener) {
    if (name === 'data' || name === 'readable') this.#schedule();
    return super.on(name, listener);
  }

  pause() {
    this.#isPaused = true;
    return this;
  }

  resume() {
    this.#isPaused = false;
    this.#schedule();
    return this;
  }

  pipe(target, { end = true } = {}) {
    this.on('data', (chunk) => target.write(chunk));
    if (end) this.on('end', () => target.end());
    return target;
  }

  destroy(error) {
    if (this.destroyed) return this;
    this.destroyed = true;
    this.#source.close?.();
    if (error) loop.nextTick(() => this.emit('error', error));
    loop.nextTick(() => this.emit('close'));
    return this;
  }

  close() {
    this.destroy();
  }

  async *[Symbol.asyncIterator]() {
    for await (const [chunk] of EventEmitter.on(this, 'data', { close: ['close'] })) yield chunk;
  }
}

class WriteStream extends EventEmitter {
  #sink;
  #hasFailed = false;
  writableEnded = false;

  /** `sink.write` takes a string or bytes. A sink without `close` never ends. */
  constructor(sink) {
    super();
    this.#sink = sink;
  }

  write(data, encoding, callback = encoding) {
    let chunk = typeof data === 'string' ? data : bytesOf(data, 'chunk');
    if (typeof data === 'string' && typeof encoding === 'string')
      chunk = Buffer.from(data, encoding);
    let failure = null;
    try {
      if (this.writableEnded) throw new Error('write after end');
      this.#sink.write(chunk);
    } catch (error) {
      failure = error;
      if (!this.#hasFailed) loop.nextTick(() => this.emit('error', error));
      this.#hasFailed = true;
    }
    if (typeof callback === 'function') loop.nextTick(callback, failure);
    return !failure;
  }

  end(...values) {
    const callback = typeof values.at(-1) === 'function' ? values.pop() : undefined;
    if (values[0] != null) this.write(...values);
    if (this.#sink.close && !this.writableEnded) {
      this.writableEnded = true;
      this.#sink.close();
    }
    soon(() => {
      callback?.();
      if (!this.#hasFailed) this.emit('finish');
      this.emit('close');
    });
    return this;
  }

  close(callback) {
    this.end(callback);
  }
}

return { ReadStream, WriteStream };
