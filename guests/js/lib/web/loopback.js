// Sends an "http" message to a server in the sandbox if one listens, and else to the host.

const loop = load('loop');

function failed(errno) {
  const message = `the sandbox has no room for a socket or its data (WASI error ${-errno})`;
  return { error: { type: 'HTTPFailed', message } };
}

/** As loop.callHost. */
function sendRequest(first, settle) {
  let abandon;

  function awaitResponse(fd, message) {
    const close = () => {
      loop.unwatch(entry);
      native.close(fd);
      abandon = () => {};
    };
    const look = () => {
      const answer = native.finishLocal(fd, message);
      if (answer === undefined) return;
      close();
      if (answer.next) send(answer.next);
      else settle(typeof answer === 'number' ? failed(answer) : answer);
    };
    const entry = loop.watch(fd, false, look, true, close);
    abandon = close;
  }

  function send(message) {
    const fd = native.beginLocal(message);
    if (fd === undefined) {
      abandon = loop.callHost(message, settle);
    } else if (fd < 0) {
      const entry = loop.start(() => settle(failed(fd)), undefined, true);
      abandon = () => loop.cancel(entry);
    } else {
      awaitResponse(fd, message);
    }
  }

  send(first);
  return () => abandon();
}

return { sendRequest };
