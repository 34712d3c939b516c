// Unix sockets, and the pipes to children.

const { packPath } = load('addresses');
const { Socket } = load('bindings/stream_wrap');
const { toUv } = load('bindings/uv');

const absolute = (name) => (name[0] === '\0' ? name : load('path').resolve(name));

class Pipe extends Socket {
  #path;

  bind(name) {
    const status = toUv(this.withAddress(packPath(absolute(name)), native.bind));
    if (status === 0 && name[0] !== '\0') this.#path = absolute(name).slice(1);
    return status;
  }

  connect(request, name) {
    return this.connectTo(request, packPath(absolute(name)));
  }

  fchmod() {
    return toUv(native.chmod(this.#path, 0o777));
  }

  release() {
    if (this.#path) native.unlink(this.#path);
    this.#path = undefined;
    super.release();
  }
}

return { Pipe, PipeConnectWrap: class {}, constants: { SOCKET: 0, SERVER: 1, IPC: 2, UV_READABLE: 1, UV_WRITABLE: 2 } };
