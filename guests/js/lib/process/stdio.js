// The streams of standard input, output and error.

const { resets } = load('basics');
const { Readable, Writable } = load('stream');
const { Buffer } = load('buffer');
const loop = load('loop');

/** Whether a stream has left the short way during this run, and so may have state to reset. */
let isUsed = false;

const SETTINGS = { decodeStrings: false };

class Output extends Writable {
  constructor(fd) {
    super(SETTINGS);
    Object.assign(this, { fd, _isStdio: true });
  }

  write(chunk, encoding, callback) {
    if (typeof chunk === 'string' && !encoding && !callback && !isUsed) {
      native.print(this.fd, chunk);
      return true;
    }
    use();
    return super.write(chunk, encoding, callback);
  }

  _write(chunk, encoding, done) {
    const { writeSync } = load('fs');
    if (/^utf-?8$/.test(encoding)) native.print(this.fd, chunk);
    else writeSync(this.fd, typeof chunk === 'string' ? Buffer.from(chunk, encoding) : chunk);
    done();
  }

  /** As in node, these are never closed. */
  _destroy(error, done) {
    done(error);
    this._undestroy();
  }
}

function use() {
  native.wake();
  isUsed = true;
}

for (const name of ['on', 'cork', 'end']) {
  Output.prototype[name] = function using(...values) {
    use();
    return Writable.prototype[name].apply(this, values);
  };
}

const [stdout, stderr] = [new Output(1), new Output(2)];
const ownWrite = Output.prototype.write;

let stdin;
let reader;

function stopReading() {
  reader = loop.unwatch(reader);
}

function read() {
  stopReading();
  const bytes = Buffer.allocUnsafeSlow(65536);
  const count = load('fs').readSync(0, bytes);
  stdin.push(count ? Buffer.from(bytes.subarray(0, count)) : null);
}

function input() {
  if (stdin) return stdin;
  native.wake();
  let holds = true;
  const update = () => {
    if (reader) reader.holds = holds && !(stdin.isPaused() && !stdin.listenerCount('readable'));
    return stdin;
  };
  stdin = new Readable({
    read() {
      reader ??= loop.watch(0, false, read, true);
      update();
    },
    destroy(error, done) {
      stopReading();
      done(error);
    },
  });
  const holding = (wanted) => () => update((holds = wanted));
  Object.assign(stdin, { fd: 0, ref: holding(true), unref: holding(false) });
  return stdin.on('pause', update).on('resume', update);
}

resets.push(() => {
  if (stdin) stdin = stopReading();
  if (!isUsed) return;
  isUsed = false;
  for (const stream of [stdout, stderr]) {
    stream.removeAllListeners()._writableState = new Writable.WritableState(SETTINGS, stream, false);
  }
});

/** Programs capture output by replacing `write`. */
const isUntouched = (stream) => stream.write === ownWrite && !stream._writableState.corked;

return { input, isUntouched, stderr, stdout };
