// The calls under node:fs. Each is done at once; the asynchronous forms report it in a later turn.

const { bytesOf, joinBytes } = load('basics');
const { FAILURES, check } = load('bindings/uv');
const { toBytes } = load('bindings/buffer');
const { fs: constants } = load('bindings/constants');
const loop = load('loop');

const USER = 1000;
const STAT_FIELDS = 18;
/** By WASI's file type: the bits of st_mode, and libuv's type of a folder's entry. */
const TYPE_BITS = [0o10000, 0o60000, 0o20000, 0o40000, 0o100000, 0o140000, 0o140000, 0o120000];
const ENTRY_TYPES = [4, 7, 6, 2, 1, 5, 5, 3];
const [FOLDER, LINK] = [3, 7];

const textOf = (path) => (typeof path === 'string' ? path : native.decodeUtf8(path));

/** The path as WASI takes it: from the root, with ".." left for the host to follow. */
function rooted(path) {
  const text = textOf(path);
  const whole = text[0] === '/' ? text : `${load('process').cwd()}/${text}`;
  return text && (whole.replace(/^\/+/, '') || '.');
}

function encoded(text, encoding) {
  if (!encoding || encoding === 'utf8') return text;
  return encoding === 'buffer' ? toBytes(text) : toBytes(text).toString(encoding);
}

function validFd(fd) {
  if (fd !== fd >>> 0) load('internal/validators').validateInt32(fd, 'fd', 0);
  return fd;
}

// ---- Status.

const status = new Uint8Array(64);
const words = new BigUint64Array(status.buffer);
const statValues = new Float64Array(STAT_FIELDS);
const modeOfStatus = () => TYPE_BITS[status[16]] | status[18] | (status[19] << 8);

/** Fills `status`, and returns a negative errno or 0. */
const look = (file, follows = true) =>
  typeof file === 'number' ? native.fstat(file, status) : native.stat(rooted(file), follows, status);

function fieldsOfStatus(isBig) {
  const [device, inode, , links, size, ...times] = words;
  const fields = [device, modeOfStatus(), links, USER, USER, 0, 4096, inode, size, (size + 511n) / 512n];
  for (const time of [...times, times[2]]) fields.push(time / 1000000000n, time % 1000000000n);
  // fs.realpathSync reads the type from here.
  statValues[1] = fields[1];
  return isBig ? BigInt64Array.from(fields, BigInt) : Float64Array.from(fields, Number);
}

const statAs = (syscall, follows) => (path, isBig, request, throws) => {
  const result = look(path, follows);
  if (throws === false && (result === FAILURES.ENOENT || result === FAILURES.ENOTDIR)) return undefined;
  check(result, syscall, path);
  return fieldsOfStatus(isBig);
};

// ---- Reading and writing.

const open = (path, flags, mode) => check(native.open(rooted(path), flags, mode), 'open', path);
const positionOf = (position) => (typeof position === 'bigint' || Number.isInteger(position) ? position : -1);

function read(fd, buffer, offset, length, position) {
  const room = bytesOf(buffer).subarray(offset, offset + length);
  const result = native.read(validFd(fd), positionOf(position), room);
  const isFolder = result < 0 && look(fd) === 0 && status[16] === FOLDER;
  return check(isFolder ? FAILURES.EISDIR : result, 'read');
}

function write(fd, bytes, position) {
  const start = Number(positionOf(position));
  for (let done = 0, count = 1; done < bytes.length && count > 0; done += count) {
    const rest = done ? bytes.subarray(done) : bytes;
    count = check(native.write(validFd(fd), start < 0 ? -1 : start + done, rest), 'write');
  }
  return bytes.length;
}

function readBuffers(fd, buffers, position) {
  const all = new Uint8Array(buffers.reduce((sum, each) => sum + each.byteLength, 0));
  const count = read(fd, all, 0, all.length, position);
  let at = 0;
  for (const each of buffers) bytesOf(each).set(all.subarray(at, Math.min((at += each.byteLength), count)));
  return count;
}

function withFile(file, flags, mode, use) {
  const fd = typeof file === 'number' ? file : open(file, flags, mode);
  try {
    return use(fd);
  } finally {
    if (fd !== file) native.close(fd);
  }
}

function readAll(fd) {
  const chunks = [];
  let size = (look(fd) === 0 && Number(words[4])) || 65536;
  for (; ; size = chunks.length > 1 ? 65536 : 4096) {
    const chunk = new Uint8Array(size);
    const count = read(fd, chunk, 0, size);
    if (count === 0) return chunks.length === 1 ? chunks[0] : joinBytes(chunks);
    chunks.push(count < size ? chunk.slice(0, count) : chunk);
  }
}

function copyFile(from, to, how) {
  const { O_CREAT, O_EXCL, O_TRUNC, O_WRONLY, COPYFILE_EXCL } = constants;
  check(look(from) || (status[16] === FOLDER ? FAILURES.EISDIR : 0), 'copyfile', from, to);
  const mode = modeOfStatus() & 0o7777;
  const content = withFile(from, 0, 0, readAll);
  const flags = O_WRONLY | O_CREAT | O_TRUNC | (how & COPYFILE_EXCL && O_EXCL);
  const fd = check(native.open(rooted(to), flags, mode), 'copyfile', from, to);
  try {
    native.fchmod(fd, mode);
    write(fd, content);
  } finally {
    native.close(fd);
  }
}

// ---- Folders and links.

/** The names and types in a folder, in the order of the names, without "." and "..". */
function list(path, syscall) {
  const HEADER = 24;
  const fd = check(native.open(rooted(path), constants.O_DIRECTORY, 0), syscall, path);
  const bytes = new Uint8Array(16384);
  const view = new DataView(bytes.buffer);
  const entries = [];
  try {
    for (let cookie = 0n, size = bytes.length; size === bytes.length; ) {
      size = check(native.readdir(fd, cookie, bytes), syscall, path);
      for (let at = 0; at + HEADER <= size; ) {
        const end = at + HEADER + view.getUint32(at + 16, true);
        if (end > size) break;
        const name = native.decodeUtf8(bytes.subarray(at + HEADER, end));
        if (name !== '.' && name !== '..') entries.push([name, ENTRY_TYPES[bytes[at + 20]]]);
        cookie = view.getBigInt64(at, true);
        at = end;
      }
    }
  } finally {
    native.close(fd);
  }
  return entries.sort((a, b) => (a[0] < b[0] ? -1 : 1));
}

function readdir(path, encoding, withTypes) {
  const entries = list(path, 'scandir');
  const names = entries.map(([name]) => encoded(name, encoding));
  return withTypes ? [names, entries.map(([, type]) => type)] : names;
}

/** With `recursive`, it returns the first folder that it has made. */
function mkdir(given, mode, recursive) {
  const path = textOf(given);
  let first;
  let result = native.mkdir(rooted(path), mode);
  if (recursive && result === FAILURES.ENOENT && path) {
    first = mkdir(load('path').dirname(path), mode, true);
    result = native.mkdir(rooted(path), mode);
  }
  if (recursive && result === FAILURES.EEXIST && look(path) === 0 && status[16] === FOLDER) return first;
  check(result, 'mkdir', path);
  return recursive ? (first ?? path) : undefined;
}

function mkdtemp(prefix, encoding) {
  for (;;) {
    const letters = native.fillRandom(new Uint8Array(6)).toBase64().replace(/\W/g, '0').slice(0, 6);
    const path = textOf(prefix) + letters;
    const result = native.mkdir(rooted(path), 0o700);
    if (result === FAILURES.EEXIST) continue;
    check(result, 'mkdtemp', `${textOf(prefix)}XXXXXX`);
    return encoded(path, encoding);
  }
}

function readlink(path, encoding) {
  const bytes = new Uint8Array(4096);
  const size = check(native.readlink(rooted(path), bytes), 'readlink', path);
  return encoded(native.decodeUtf8(bytes.subarray(0, size)), encoding);
}

function realpath(path, encoding) {
  check(look(path), 'realpath', path); // refuses a missing file, and a loop of links
  const { resolve } = load('path');
  let real = '/';
  for (const name of rooted(path).split('/')) {
    const next = resolve(real, name);
    look(next, false);
    const target = status[16] === LINK && readlink(next);
    real = target ? realpath(target[0] === '/' ? target : `${real}/${target}`) : next;
  }
  return encoded(real, encoding);
}

// ---- The rest.

const nanoseconds = (seconds) => BigInt(Math.round(seconds * 1e6)) * 1000n;
const onPath = (syscall) => (path, number) => void check(native[syscall](rooted(path), number), syscall, path);
const onFd = (syscall, call) => (fd, number) => void check(call(validFd(fd), number), syscall);
const paired = (syscall, first) => (from, to) =>
  void check(native[syscall](first(from), rooted(to)), syscall, from, to);
const timing = (syscall, follows) => (path, accessed, modified) =>
  void check(native.utimes(rooted(path), nanoseconds(accessed), nanoseconds(modified), follows), syscall, path);

/** There is one user. */
const owning = (syscall, follows) => (file, ...ids) => {
  const isSame = ids.slice(0, 2).every((id) => [USER, -1].includes(id | 0));
  check(look(file, follows) || (isSame ? 0 : FAILURES.EPERM), syscall, typeof file === 'number' ? undefined : file);
};

class FileHandle {
  constructor(fd) {
    this.fd = fd;
  }

  close() {
    return binding.close(this.releaseFD(), binding.kUsePromises);
  }

  releaseFD() {
    const { fd } = this;
    this.fd = -1;
    return fd;
  }

  getAsyncId() {
    return 0;
  }

  /** The next two serve FileHandle.readableWebStream. */
  readStart() {
    const { deliver } = load('bindings/stream_wrap');
    this.reader ??= loop.soon(() => {
      const bytes = new Uint8Array(65536);
      const count = native.read(this.fd, -1, bytes);
      this.reader = undefined;
      if (count > 0) this.readStart();
      deliver(this, count, bytes);
    });
  }

  readStop() {
    this.reader &&= loop.cancel(this.reader);
  }
}

class FSReqCallback {}
const kUsePromises = Symbol('promises');

function later(operation, values, succeed, fail) {
  try {
    const result = operation(...values);
    loop.soon(() => succeed(result));
  } catch (error) {
    if (error.errno === undefined) throw error;
    error.stack = `${error}`;
    loop.soon(() => fail(error));
  }
}

/** A call is asynchronous if its last argument says where to report. */
const inAnyForm =
  (operation) =>
  (...values) => {
    const request = values[values.length - 1];
    if (request === kUsePromises) {
      return new Promise((resolve, reject) => later(operation, values.slice(0, -1), resolve, reject));
    }
    if (!(request instanceof FSReqCallback)) return operation(...values);
    const succeed = (result) => request.oncomplete(null, ...(result === undefined ? [] : [result]));
    return later(operation, values.slice(0, -1), succeed, (error) => request.oncomplete(error));
  };

const operations = {
  ...{ copyFile, mkdir, mkdtemp, open, read, readBuffers, readdir, readlink, realpath },
  ...{ stat: statAs('stat', true), lstat: statAs('lstat', false) },
  ...{ chmod: onPath('chmod'), rmdir: onPath('rmdir'), unlink: onPath('unlink') },
  ...{ chown: owning('chown'), fchown: owning('fchown'), lchown: owning('lchown', false) },
  ...{ link: paired('link', rooted), rename: paired('rename', rooted), symlink: paired('symlink', textOf) },
  ...{ utimes: timing('utime', true), lutimes: timing('lutime', false) },
  close: onFd('close', native.close),
  fchmod: onFd('fchmod', native.fchmod),
  fdatasync: onFd('fdatasync', native.sync),
  fsync: onFd('fsync', native.sync),
  ftruncate: onFd('ftruncate', native.truncate),
  futimes: (fd, accessed, modified) =>
    void check(native.futimes(validFd(fd), nanoseconds(accessed), nanoseconds(modified)), 'futime'),
  access(path, mode) {
    check(look(path) || (mode & constants.X_OK && !(modeOfStatus() & 0o111) ? FAILURES.EACCES : 0), 'access', path);
  },
  fstat(fd, isBig) {
    check(look(validFd(fd)), 'fstat');
    return fieldsOfStatus(isBig);
  },
  openFileHandle: (...values) => new FileHandle(open(...values)),
  statfs(path, isBig) {
    const [TMPFS, BLOCK] = [0x1021994, 4096];
    check(look(path), 'statfs', path);
    const [, , size, used] = native.capacity().map((bytes) => Math.floor(bytes / BLOCK));
    return [TMPFS, BLOCK, size, size - used, size - used, 0, 0].map(isBig ? BigInt : Number);
  },
  writeBuffer: (fd, buffer, offset, length, position) =>
    write(fd, bytesOf(buffer).subarray(offset ?? 0, (offset ?? 0) + (length ?? Infinity)), position),
  writeBuffers: (fd, buffers, position) => write(fd, joinBytes(buffers.map((each) => bytesOf(each))), position),
  writeString: (fd, text, position, encoding) => write(fd, toBytes(text, encoding), position),
};

function opendir(path) {
  const entries = list(path, 'opendir');
  const next = (encoding, count) => {
    const some = entries.splice(0, count).flatMap(([name, type]) => [encoded(name, encoding), type]);
    return some.length ? some : null;
  };
  return { read: inAnyForm(next), close: inAnyForm(() => {}) };
}

const binding = {
  ...Object.fromEntries(Object.entries(operations).map(([name, each]) => [name, inAnyForm(each)])),
  ...{ FSReqCallback, FileHandle, kUsePromises, statValues, kFsStatsFieldsNumber: STAT_FIELDS },
  folders: { opendir: inAnyForm(opendir), opendirSync: opendir },
  StatWatcher: load('builtins/watchers').StatWatcher,
  existsSync: (path) => look(path) === 0,
  internalModuleStat: (path) => (look(path) < 0 ? -1 : Number(status[16] === FOLDER)),
  readFileUtf8: (file, flags) => native.decodeUtf8(withFile(file, flags, 0o666, readAll)),
  writeFileUtf8: (file, text, flags, mode) => void withFile(file, flags, mode, (fd) => write(fd, native.encodeUtf8(text))),
};
return binding;
