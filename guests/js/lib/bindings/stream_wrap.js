// A descriptor that does not block, with the methods of libuv's streams.

const { joinBytes } = load('basics');
const { FAILURES, UV_EBADF, UV_ECANCELED, UV_EOF, toUv } = load('bindings/uv');
const { toBytes } = load('bindings/buffer');
const loop = load('loop');

const [READ, OFFSET, WRITTEN, WAS_ASYNC] = [0, 1, 2, 3];
const streamBaseState = new Int32Array(4);
const scratch = new Uint8Array(65536);

/** Gives a handle's reader the result of a read. */
function deliver(handle, result, bytes) {
  streamBaseState[READ] = result === 0 ? UV_EOF : toUv(result);
  return handle.onread(result > 0 ? bytes.slice(0, result).buffer : undefined);
}

/** What all handles share. Their fields are private, since programs print sockets. */
class Handle {
  fd = -1;
  #holds = true;
  #reader;

  /** Calls back whenever there is something to read, or with no callback stops that. */
  awaitInput(callback) {
    loop.unwatch(this.#reader);
    const abandon = () => this.release();
    this.#reader = callback && this.fd >= 0 && loop.watch(this.fd, false, callback, this.#holds, abandon);
    return 0;
  }

  #hold(holds) {
    this.#holds = holds;
    if (this.#reader) this.#reader.holds = holds;
    native.wake();
  }

  ref() {
    this.#hold(true);
  }

  unref() {
    this.#hold(false);
  }

  hasRef() {
    return this.#holds;
  }

  release() {
    this.awaitInput();
    if (this.fd > 2) native.close(this.fd);
    this.fd = -1;
  }

  close(callback) {
    this.release();
    if (callback) loop.soon(callback);
  }

  getAsyncId() {
    return 0;
  }
}

class Stream extends Handle {
  bytesRead = 0;
  bytesWritten = 0;
  /** Each has a request and the bytes that are left, or no bytes for a shutdown. */
  #queue = [];
  #writer;
  #userBuffer;

  open(fd) {
    this.fd = fd;
    return fd > 2 ? toUv(native.unblock(fd)) : 0;
  }

  useUserBuffer(buffer) {
    this.#userBuffer = buffer;
  }

  readStart() {
    return this.awaitInput(() => {
      const room = this.#userBuffer ?? scratch;
      const result = native.read(this.fd, -1, room);
      if (result === FAILURES.EAGAIN) return;
      if (result > 0) this.bytesRead += result;
      else this.readStop();
      const next = deliver(this, result, room);
      this.#userBuffer &&= next ?? room;
    });
  }

  readStop() {
    return this.awaitInput();
  }

  get writeQueueSize() {
    return this.#queue.reduce((sum, { bytes }) => sum + (bytes?.length ?? 0), 0);
  }

  /** Returns the job's status, or undefined if it must wait. */
  #attempt(job) {
    if (!job.bytes) {
      native.shutdown(this.fd);
      return 0;
    }
    while (job.bytes.length) {
      const count = native.write(this.fd, -1, job.bytes);
      if (count < 0) return count === FAILURES.EAGAIN ? undefined : toUv(count);
      job.bytes = job.bytes.subarray(count);
    }
    return 0;
  }

  #flush() {
    for (let status; this.#queue.length && (status = this.#attempt(this.#queue[0])) !== undefined; ) {
      this.#queue.shift().request.oncomplete(status);
    }
    if (!this.#queue.length) this.#writer = loop.unwatch(this.#writer);
  }

  #submit(job) {
    if (this.fd < 0) return UV_EBADF;
    const status = this.#queue.length ? undefined : this.#attempt(job);
    if (status !== undefined) return status;
    this.#queue.push(job);
    this.#writer ??= loop.watch(this.fd, true, () => this.#flush(), true, () => this.release());
    return undefined;
  }

  writeBuffer(request, bytes) {
    const status = this.#submit({ request, bytes });
    this.bytesWritten += bytes.length;
    streamBaseState[WRITTEN] = bytes.length;
    streamBaseState[WAS_ASYNC] = status === undefined;
    return status ?? 0;
  }

  writev(request, chunks, areBuffers) {
    const parts = areBuffers
      ? chunks
      : chunks.filter((chunk, at) => at % 2 === 0).map((chunk, at) => toBytes(chunk, chunks[2 * at + 1]));
    return this.writeBuffer(request, joinBytes(parts));
  }

  shutdown(request) {
    const status = this.#submit({ request });
    if (status === 0) loop.soon(() => request.oncomplete(0));
    return status ?? 0;
  }

  setBlocking() {
    return 0;
  }

  release() {
    this.#writer = loop.unwatch(this.#writer);
    super.release();
  }

  close(callback) {
    for (const { request } of this.#queue.splice(0)) loop.soon(() => request.oncomplete(UV_ECANCELED));
    super.close(callback);
  }
}

for (const name of ['Ascii', 'Latin1', 'Ucs2', 'Utf8']) {
  Stream.prototype[`write${name}String`] = function write(request, text) {
    return this.writeBuffer(request, toBytes(text, name));
  };
}

/** A stream that may listen or connect. */
class Socket extends Stream {
  /** Makes the socket if need be, and has `call` use it on an address. */
  withAddress(address, call) {
    const NONBLOCKING_STREAM = 0o4001;
    const made = this.fd < 0 ? native.socket(address[0], NONBLOCKING_STREAM) : this.fd;
    if (made < 0) return made;
    this.fd = made;
    return call(made, address);
  }

  /** A connection is made or refused at once. Returns libuv's status. */
  connectNow(address) {
    const [SOL_SOCKET, SO_ERROR] = [1, 4];
    const result = this.withAddress(address, native.connect);
    return toUv(result === FAILURES.EINPROGRESS ? -native.option(this.fd, SOL_SOCKET, SO_ERROR) : result) || 0;
  }

  connectTo(request, address) {
    const status = this.connectNow(address);
    loop.soon(() => request.oncomplete(status, this, request, true, true));
    return 0;
  }

  listen() {
    const result = native.listen(this.fd);
    if (result < 0) return toUv(result);
    return this.awaitInput(() => {
      const fd = native.accept(this.fd);
      if (fd === FAILURES.EAGAIN) return;
      if (fd < 0) this.onconnection(toUv(fd));
      else this.onconnection(0, Object.assign(new this.constructor(), { fd }));
    });
  }
}

return {
  ...{ Handle, Socket, Stream, deliver, streamBaseState, ShutdownWrap: class {}, WriteWrap: class {} },
  ...{ kReadBytesOrError: READ, kArrayBufferOffset: OFFSET, kBytesWritten: WRITTEN, kLastWriteWasAsync: WAS_ASYNC },
};
