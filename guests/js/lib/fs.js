// node:fs. Every operation is done at once; the asynchronous forms report it in a later turn.

const { bytesOf, coded, expectType, hidden, joinBytes, unsupported } = load('basics');
const { Buffer, toBytes, wrap } = load('buffer');
const { ReadStream, WriteStream } = load('streams');
const { Dirent, FAILURES, Stats, check, list, rooted, textOf, tryStat } = load('syscalls');
const { dirname, join, resolve } = load('path');
const loop = load('loop');

const constants = {
  ...{ F_OK: 0, X_OK: 1, W_OK: 2, R_OK: 4, COPYFILE_EXCL: 1 },
  ...{
    O_RDONLY: 0,
    O_WRONLY: 1,
    O_RDWR: 2,
    O_CREAT: 64,
    O_EXCL: 128,
    O_TRUNC: 512,
    O_APPEND: 1024,
  },
};

const settings = (options) =>
  typeof options === 'string' ? { encoding: options } : (options ?? {});
const modeOf = (mode) => (typeof mode === 'string' ? parseInt(mode, 8) : mode) & 0o7777;
const positionOf = (position) => position ?? -1;
const nanoseconds = (time) =>
  BigInt(Math.round((time instanceof Date ? time.getTime() : time * 1000) * 1000)) * 1000n;

function flagBits(flags) {
  if (typeof flags === 'number') return flags;
  if (!/^(r[s+]{0,2}|[wa][xs]?\+?)$/.test(flags)) {
    throw coded(
      TypeError,
      'ERR_INVALID_ARG_VALUE',
      `The argument 'flags' is invalid. Received '${flags}'`,
    );
  }
  const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = constants;
  const how = { r: 0, w: O_CREAT | O_TRUNC, a: O_CREAT | O_APPEND }[flags[0]];
  return how | (flags.includes('x') && O_EXCL) | (flags.includes('+') ? O_RDWR : how && O_WRONLY);
}

function open(path, flags = 'r', mode = undefined) {
  const bits = flagBits(flags);
  const { O_CREAT, O_EXCL, O_TRUNC, O_APPEND } = constants;
  const wasiFlags = (bits & O_CREAT && 1) | (bits & O_EXCL && 4) | (bits & O_TRUNC && 8);
  const setsMode = mode !== undefined && bits & O_CREAT && !exists(path);
  const result = native.open(rooted(path), wasiFlags, bits & O_APPEND && 1, (bits & 3) + 1);
  const fd = check(result, 'open', path);
  if (setsMode) native.chmod(rooted(path), modeOf(mode) & ~0o22);
  return fd;
}

const STANDARD = new Map([
  ['/dev/stdin', 0],
  ['/dev/stdout', 1],
  ['/dev/stderr', 2],
]);

function withFile(file, flags, mode, use) {
  const given = typeof file === 'number' ? file : (file?.fd ?? STANDARD.get(file));
  const fd = given ?? open(file, flags, mode);
  try {
    return use(fd);
  } finally {
    if (given === undefined) native.close(fd);
  }
}

function rangeOf(buffer, offset, length, position) {
  if (offset !== null && typeof offset === 'object') ({ offset, length, position } = offset);
  const rest = bytesOf(buffer, 'buffer').subarray(offset ?? 0);
  return [positionOf(position), rest.subarray(0, length ?? rest.length)];
}

function read(fd, buffer, offset, length, position) {
  const result = native.read(fd, ...rangeOf(buffer, offset, length, position));
  const isFolder = result < 0 && tryStat(fd).isDirectory?.();
  return check(isFolder ? FAILURES.EISDIR : result, 'read');
}

function write(fd, data, ...rest) {
  const [position, bytes] =
    typeof data === 'string'
      ? [positionOf(rest[0]), toBytes(data, rest[1])]
      : rangeOf(data, ...rest);
  for (let done = 0, count = 1; done < bytes.length && count > 0; done += count) {
    count = check(
      native.write(fd, position < 0 ? -1 : position + done, bytes.subarray(done)),
      'write',
    );
  }
  return bytes.length;
}

function readFile(file, options) {
  const { encoding, flag } = settings(options);
  const parts = withFile(file, flag, undefined, (fd) => {
    const chunks = [];
    for (let size = tryStat(fd).size || 65536; ; size = chunks.length > 1 ? 65536 : 4096) {
      const chunk = new Uint8Array(size);
      const count = read(fd, chunk);
      if (count === 0) return chunks;
      chunks.push(count < size ? chunk.slice(0, count) : chunk);
    }
  });
  const content = wrap(parts.length === 1 ? parts[0] : joinBytes(parts));
  return encoding ? content.toString(encoding) : content;
}

function writeFile(file, data, options) {
  const { encoding, flag = 'w', mode } = settings(options);
  const bytes = toBytes(data, encoding);
  withFile(file, flag, mode, (fd) => write(fd, bytes));
}

function exists(path) {
  try {
    return tryStat(textOf(path)) instanceof Stats;
  } catch {
    return false;
  }
}

const statAs = (syscall, follows) => (file, options) => {
  const result = tryStat(file, follows);
  if (result instanceof Stats) return result;
  if (result === FAILURES.ENOENT && options?.throwIfNoEntry === false) return undefined;
  return check(result, syscall, typeof file === 'number' ? undefined : file);
};
const [stat, lstat] = [statAs('stat', true), statAs('lstat', false)];

function mkdir(path, options) {
  let first;
  let result = native.mkdir(rooted(path));
  if (options?.recursive) {
    if (result === FAILURES.EEXIST && stat(path).isDirectory()) return undefined;
    if (result === FAILURES.ENOENT && textOf(path)) {
      first = mkdir(dirname(textOf(path)), options);
      result = exists(path) ? 0 : native.mkdir(rooted(path));
    }
    first ??= textOf(path);
  }
  check(result, 'mkdir', path);
  const mode = typeof options === 'object' ? options?.mode : options;
  if (mode !== undefined) native.chmod(rooted(path), modeOf(mode) & ~0o22);
  return first;
}

function readdir(path, options) {
  const { withFileTypes, recursive } = settings(options);
  const found = list(path).map((entry) => [entry.name, entry]);
  for (const [relative, entry] of recursive ? found : []) {
    if (!entry.isDirectory()) continue;
    for (const inner of list(join(textOf(path), relative)))
      found.push([`${relative}/${inner.name}`, inner]);
  }
  return found.map(([relative, entry]) => (withFileTypes ? entry : relative));
}

function rm(path, { recursive, force } = {}) {
  const status = lstat(path, { throwIfNoEntry: !force });
  if (!status) return;
  if (!status.isDirectory()) return sync.unlink(path);
  if (!recursive) {
    throw coded(
      Error,
      'ERR_FS_EISDIR',
      `Path is a directory: rm returned EISDIR (is a directory) ${path}`,
    );
  }
  for (const { name } of list(path)) rm(`${textOf(path)}/${name}`, { recursive });
  sync.rmdir(path);
}

function readlink(path) {
  const bytes = new Uint8Array(4096);
  return native.decodeUtf8(
    bytes.subarray(0, check(native.readlink(rooted(path), bytes), 'readlink', path)),
  );
}

function realpath(path) {
  statAs('lstat', true)(path); // refuses a missing file, and a loop of links
  let real = '/';
  for (const name of rooted(path).split('/')) {
    const next = resolve(real, name);
    real = lstat(next).isSymbolicLink() ? realpath(resolve(real, readlink(next))) : next;
  }
  return real;
}

function copyFile(from, to, mode) {
  const status = tryStat(from);
  if (!(status instanceof Stats)) check(status, 'copyfile', from, to);
  writeFile(to, readFile(from), {
    flag: mode & constants.COPYFILE_EXCL ? 'wx' : 'w',
    mode: status.mode,
  });
}

function cp(from, to, options = {}) {
  if (options.filter && !options.filter(from, to)) return;
  const status = lstat(from);
  if (!status.isDirectory()) {
    mkdir(dirname(textOf(to)), { recursive: true });
    if (status.isSymbolicLink()) sync.symlink(readlink(from), to);
    else if (options.force !== false || !exists(to)) copyFile(from, to);
  } else if (!options.recursive) {
    throw coded(
      Error,
      'ERR_FS_EISDIR',
      `Path is a directory: cp needs the recursive option for ${from}`,
    );
  } else if (`${resolve(textOf(to))}/`.startsWith(`${resolve(textOf(from))}/`)) {
    throw coded(Error, 'ERR_FS_CP_EINVAL', `Cannot copy ${from} to a subdirectory of self ${to}`);
  } else {
    mkdir(to, { recursive: true });
    for (const { name } of list(from))
      cp(`${textOf(from)}/${name}`, `${textOf(to)}/${name}`, options);
  }
}

const simple = (syscall) => (path) => void check(native[syscall](rooted(path)), syscall, path);
const paired = (syscall) => (from, to) =>
  void check(
    native[syscall](syscall === 'symlink' ? textOf(from) : rooted(from), rooted(to)),
    syscall,
    from,
    to,
  );

const sync = {
  ...{ copyFile, cp, lstat, mkdir, open, read, readFile, readdir, readlink, realpath, rm, stat },
  ...{ write, writeFile, fstat: statAs('fstat'), unlink: simple('unlink') },
  ...{ link: paired('link'), rename: paired('rename'), symlink: paired('symlink') },
  access(path, mode = 0) {
    if (statAs('access', true)(path).mode & 0o111 || !(mode & constants.X_OK)) return;
    check(FAILURES.EACCES, 'access', path);
  },
  appendFile: (file, data, options) => writeFile(file, data, { flag: 'a', ...settings(options) }),
  chmod: (path, mode) => void check(native.chmod(rooted(path), modeOf(mode)), 'chmod', path),
  close: (fd) => void check(native.close(fd), 'close'),
  fsync: (fd) => void statAs('fsync')(fd),
  ftruncate: (fd, size = 0) => void check(native.truncate(fd, size), 'ftruncate'),
  mkdtemp(prefix) {
    const path = textOf(prefix) + native.fillRandom(new Uint8Array(3)).toHex();
    mkdir(path, 0o700);
    return path;
  },
  rmdir: (path, options) => (options?.recursive ? rm(path, options) : simple('rmdir')(path)),
  truncate: (path, size) => withFile(path, 'r+', undefined, (fd) => sync.ftruncate(fd, size)),
  utimes: (path, accessed, modified) =>
    void check(
      native.utimes(rooted(path), nanoseconds(accessed), nanoseconds(modified)),
      'utime',
      path,
    ),
};

function later(operation, values, succeed, fail) {
  let report;
  try {
    const result = operation(...values);
    report = () => succeed(result);
  } catch (error) {
    report = () => fail(error);
  }
  loop.start(report, undefined, true);
}

const promised =
  (operation) =>
  (...values) =>
    new Promise((resolve, reject) => later(operation, values, resolve, reject));

/** Opens the file at first use, so that a failure becomes the stream's error. */
function lazily(path, { fd, flags, mode }, usualFlags) {
  return {
    fd: () => (fd ??= STANDARD.get(path) ?? open(path, flags ?? usualFlags, mode)),
    close: () => fd > 2 && native.close(fd),
  };
}

function createReadStream(path, options) {
  const { encoding, start, end = Infinity, highWaterMark = 65536 } = settings(options);
  const file = lazily(path, settings(options), 'r');
  let at = start ?? 0;
  const next = () => {
    const bytes = new Uint8Array(Math.max(Math.min(highWaterMark, end + 1 - at), 0));
    const count = read(file.fd(), bytes, 0, bytes.length, start === undefined ? -1 : at);
    at += count;
    return bytes.subarray(0, count);
  };
  const stream = Object.assign(new ReadStream({ read: next, close: file.close }), { path });
  return encoding ? stream.setEncoding(encoding) : stream;
}

function createWriteStream(path, options) {
  const file = lazily(path, settings(options), 'w');
  const stream = new WriteStream({ write: (data) => write(file.fd(), data), close: file.close });
  stream.write('');
  return Object.assign(stream, { path });
}

class FileHandle {
  constructor(fd) {
    this.fd = fd;
  }

  async read(buffer = Buffer.alloc(16384), ...rest) {
    if (!ArrayBuffer.isView(buffer)) return this.read(buffer.buffer, buffer);
    return { bytesRead: await promised(read)(this.fd, buffer, ...rest), buffer };
  }

  async write(buffer, ...rest) {
    return { bytesWritten: await promised(write)(this.fd, buffer, ...rest), buffer };
  }

  async close() {
    const { fd } = this;
    this.fd = -1;
    if (fd >= 0) await promised(sync.close)(fd);
  }

  readLines() {
    const input = createReadStream(undefined, { fd: this.fd });
    this.fd = -1;
    return load('readline').readline.createInterface({ input });
  }
}

const ON_HANDLES = {
  readFile,
  writeFile,
  appendFile: writeFile,
  stat: sync.fstat,
  sync: sync.fsync,
  truncate: sync.ftruncate,
};
for (const [name, operation] of Object.entries(ON_HANDLES)) {
  hidden(FileHandle.prototype, {
    [name](...values) {
      return promised(operation)(this.fd, ...values);
    },
  });
}

const fs = { Dirent, Stats, constants, createReadStream, createWriteStream, existsSync: exists };
fs.promises = { constants };
for (const [name, operation] of Object.entries(sync)) {
  fs[`${name}Sync`] = operation;
  fs[name] = (...values) => {
    const callback = name === 'close' && values.length < 2 ? () => {} : values.pop();
    expectType(callback, 'function', 'cb');
    const extra = name === 'read' || name === 'write' ? [values[1]] : [];
    later(
      operation,
      values,
      (result) => callback(null, ...(result === undefined ? [] : [result]), ...extra),
      callback,
    );
  };
  if (!/^(f[st]|close$|read$|write$)/.test(name)) fs.promises[name] = promised(operation);
}
fs.promises.open = promised((...values) => new FileHandle(open(...values)));
fs.exists = (path, callback) => later(exists, [path], callback);
fs.watch = () => {
  throw unsupported('fs.watch');
};

return fs;
