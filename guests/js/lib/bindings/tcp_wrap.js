// TCP on the sandbox's loopback.

const { describe, pack } = load('addresses');
const { Socket } = load('bindings/stream_wrap');
const { toUv } = load('bindings/uv');

const [SOL_SOCKET, SO_REUSEADDR, SO_LINGER, IPPROTO_IPV6, IPV6_V6ONLY] = [1, 2, 13, 41, 26];

class TCP extends Socket {
  bind(host, port, isOnlyIPv6) {
    const bind = (fd, address) => {
      native.setOption(fd, SOL_SOCKET, SO_REUSEADDR, 1);
      if (isOnlyIPv6) native.setOption(fd, IPPROTO_IPV6, IPV6_V6ONLY, 1);
      return native.bind(fd, address);
    };
    // As in libuv, it is listening that fails on an address in use.
    this.failure = toUv(this.withAddress(pack(host, port), bind));
    return this.failure === load('bindings/uv').UV_EADDRINUSE ? 0 : this.failure;
  }

  listen() {
    return this.failure || super.listen();
  }

  connect(request, host, port) {
    return this.failure || this.connectTo(request, pack(host, port));
  }

  getsockname(out) {
    return this.failure || toUv(describe(this.fd, false, out));
  }

  getpeername(out) {
    return toUv(describe(this.fd, true, out));
  }

  reset(callback) {
    native.setOption(this.fd, SOL_SOCKET, SO_LINGER, 1);
    this.close(callback);
    return 0;
  }

  /** Neither has an effect on a loopback. */
  setNoDelay() {
    return 0;
  }

  setKeepAlive() {
    return 0;
  }
}
Object.assign(TCP.prototype, { bind6: TCP.prototype.bind, connect6: TCP.prototype.connect });

return { TCP, TCPConnectWrap: class {}, constants: { SOCKET: 0, SERVER: 1, UV_TCP_IPV6ONLY: 1 } };
