// Runs a child to its end, outside the event loop.

const { bytesOf, joinBytes } = load('basics');
const { toBuffer } = load('bindings/buffer');
const { launch, reap } = load('bindings/process_wrap');
const { FAILURES, UV_ENOBUFS, UV_ETIMEDOUT } = load('bindings/uv');

const SIGTERM = 15;

function spawn(options) {
  const { stdio, timeout, maxBuffer = Infinity, killSignal = SIGTERM } = options;
  const [pid, ends] = launch(options);
  const chunks = ends.map((fd, n) => (n > 0 && fd >= 0 ? [] : null));
  const close = (n) => {
    if (ends[n] >= 0) native.close(ends[n]);
    ends[n] = -1;
  };
  const closeAll = () => ends.forEach((fd, n) => close(n));
  if (pid < 0) {
    closeAll();
    return { error: pid, status: null, signal: null, output: null, pid: 0 };
  }

  let error;
  const giveUp = (cause) => {
    error ??= cause;
    native.kill(pid, killSignal);
    closeAll();
  };

  let input = bytesOf(stdio[0].input ?? new ArrayBuffer(0));
  function send() {
    const count = input.length && native.write(ends[0], -1, input);
    if (count === FAILURES.EAGAIN) return;
    input = input.subarray(count < 0 ? Infinity : count);
    if (!input.length) close(0);
  }

  const room = new Uint8Array(65536);
  let size = 0;
  function receive(n) {
    const count = native.read(ends[n], -1, room);
    if (count > 0) chunks[n].push(room.slice(0, count));
    else if (count !== FAILURES.EAGAIN) close(n);
    if (count > 0 && (size += count) > maxBuffer) giveUp(UV_ENOBUFS);
  }

  const deadline = timeout > 0 && native.now() + timeout;
  for (;;) {
    for (const n of ends.keys()) if (ends[n] >= 0) (n ? receive : send)(n);
    const keys = Int32Array.from(ends.flatMap((fd, n) => (fd < 0 ? [] : 2 * fd + (n === 0))));
    const left = deadline && !error ? deadline - native.now() : Infinity;
    const [code, signal] = (!keys.length && reap(pid, left === Infinity)) || [];
    if (code !== undefined) {
      const output = chunks.map((each) => each && toBuffer(joinBytes(each)));
      return { ...(error && { error }), status: signal ? null : code, signal: signal || null, output, pid };
    }
    if (left <= 0) giveUp(UV_ETIMEDOUT);
    else native.poll(keys.length ? left : 1, 0, new Uint8Array(keys.buffer));
  }
}

return { spawn };
