// UDP on the sandbox's loopback.

const { joinBytes } = load('basics');
const { MAX_SIZE, describe, pack, unpack } = load('addresses');
const { Handle } = load('bindings/stream_wrap');
const { FAILURES, UV_ENOTSUP, toUv } = load('bindings/uv');
const { toBuffer } = load('bindings/buffer');

const NONBLOCKING_DATAGRAMS = 0o4002;
const refuse = () => UV_ENOTSUP;

class UDP extends Handle {
  bind(host, port) {
    const address = pack(host, port);
    const made = this.fd < 0 ? native.socket(address[0], NONBLOCKING_DATAGRAMS) : this.fd;
    this.fd = Math.max(made, -1);
    return toUv(made < 0 ? made : native.bind(made, address));
  }

  connect(host, port) {
    return toUv(native.connect(this.fd, pack(host, port)));
  }

  disconnect() {
    return toUv(native.connect(this.fd, new Uint8Array(16)));
  }

  /** Returns one more than the size, to say that it is already sent. */
  send(request, chunks, count, port, host) {
    const address = typeof host === 'string' ? pack(host, port) : new Uint8Array(0);
    const bytes = joinBytes([joinBytes([address], MAX_SIZE), ...chunks]);
    const result = native.sendTo(this.fd, address.length, bytes);
    return result < 0 ? toUv(result) : result + 1;
  }

  recvStart() {
    return this.awaitInput(() => {
      const room = new Uint8Array(MAX_SIZE + 65536);
      const size = native.receiveFrom(this.fd, room);
      if (size === FAILURES.EAGAIN) return;
      if (size < 0) this.onmessage(toUv(size), this);
      else this.onmessage(size, this, toBuffer(room.slice(MAX_SIZE, MAX_SIZE + size)), unpack(room));
    });
  }

  recvStop() {
    return this.awaitInput();
  }

  getsockname(out) {
    return toUv(describe(this.fd, false, out));
  }

  getpeername(out) {
    return toUv(describe(this.fd, true, out));
  }
}

const { bind, connect, send } = UDP.prototype;
Object.assign(UDP.prototype, { bind6: bind, connect6: connect, send6: send });
for (const name of 'addMembership setBroadcast setMulticastLoopback setMulticastTTL setTTL'.split(' ')) {
  UDP.prototype[name] = refuse;
}

return { UDP, SendWrap: class {}, constants: { UV_UDP_IPV6ONLY: 1 } };
