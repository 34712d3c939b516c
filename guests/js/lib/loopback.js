// Sends an "http" message to a server in the sandbox if one listens, and else to the host.

const { resets } = load('basics');
const loop = load('loop');

/** Milliseconds between looks at a response. Each look lets the server have a turn. */
const NAPS = [0, 0, 0, 0, 1, 1, 2, 4, 8];
const open = new Set();

function close(fd) {
  if (open.delete(fd)) native.close(fd);
}

function failed(errno) {
  const message = `the sandbox has no room for a socket or its data (WASI error ${-errno})`;
  return { error: { type: 'HTTPFailed', message } };
}

/** As loop.callHost. */
function sendRequest(first, settle) {
  let abandon;

  function look(fd, message, looks) {
    const entry = loop.start(
      () => {
        const answer = native.finishLocal(fd, message);
        if (answer === undefined) return look(fd, message, looks + 1);
        close(fd);
        if (answer.next) return send(answer.next);
        return settle(typeof answer === 'number' ? failed(answer) : answer);
      },
      (NAPS[looks] ?? NAPS.at(-1)) || undefined,
      true,
    );
    abandon = () => {
      loop.cancel(entry);
      close(fd);
    };
  }

  function send(message) {
    const fd = native.beginLocal(message);
    if (fd === undefined) {
      abandon = loop.callHost(message, settle);
    } else if (fd < 0) {
      const entry = loop.start(() => settle(failed(fd)), undefined, true);
      abandon = () => loop.cancel(entry);
    } else {
      open.add(fd);
      look(fd, message, 0);
    }
  }

  send(first);
  return () => abandon();
}

resets.push(() => open.forEach(close));

return { sendRequest };
