// WASI's file calls with node's paths, errors and records.

const { coded, wrongType } = load('basics');
const { cwd } = load('process');

// By WASI's number: the name, Linux's number and the description.
const ERRORS = {
  1: ['E2BIG', 7, 'argument list too long'],
  2: ['EACCES', 13, 'permission denied'],
  6: ['EAGAIN', 11, 'resource temporarily unavailable'],
  8: ['EBADF', 9, 'bad file descriptor'],
  10: ['EBUSY', 16, 'resource busy or locked'],
  20: ['EEXIST', 17, 'file already exists'],
  22: ['EFBIG', 27, 'file too large'],
  27: ['EINTR', 4, 'interrupted system call'],
  28: ['EINVAL', 22, 'invalid argument'],
  29: ['EIO', 5, 'i/o error'],
  31: ['EISDIR', 21, 'illegal operation on a directory'],
  32: ['ELOOP', 40, 'too many symbolic links encountered'],
  33: ['EMFILE', 24, 'too many open files'],
  37: ['ENAMETOOLONG', 36, 'name too long'],
  44: ['ENOENT', 2, 'no such file or directory'],
  45: ['ENOEXEC', 8, 'exec format error'],
  48: ['ENOMEM', 12, 'not enough memory'],
  51: ['ENOSPC', 28, 'no space left on device'],
  54: ['ENOTDIR', 20, 'not a directory'],
  55: ['ENOTEMPTY', 39, 'directory not empty'],
  58: ['ENOTSUP', 95, 'operation not supported'],
  63: ['EPERM', 1, 'operation not permitted'],
  64: ['EPIPE', 32, 'broken pipe'],
  69: ['EROFS', 30, 'read-only file system'],
  70: ['ESPIPE', 29, 'invalid seek'],
  71: ['ESRCH', 3, 'no such process'],
  75: ['EXDEV', 18, 'cross-device link not permitted'],
  76: ['EACCES', 13, 'permission denied'],
};
const FAILURES = {
  EACCES: -2,
  EBADF: -8,
  EEXIST: -20,
  EISDIR: -31,
  ELOOP: -32,
  ENOENT: -44,
  ENOTDIR: -54,
};

/** Returns the result of a call, or throws its error. */
function check(result, syscall, path, dest) {
  if (result >= 0) return result;
  const [code, number, description] = ERRORS[-result] ?? ['UNKNOWN', -result, `error ${-result}`];
  const paths = [path, dest].filter((p) => p !== undefined).map((p) => ` '${textOf(p)}'`);
  const error = new Error(`${code}: ${description}, ${syscall}${paths.join(' ->')}`);
  Object.assign(error, { errno: -number, code, syscall });
  if (path !== undefined) error.path = textOf(path);
  if (dest !== undefined) error.dest = textOf(dest);
  throw error;
}

function textOf(path) {
  let text = path;
  if (path instanceof Uint8Array) text = native.decodeUtf8(path);
  else if (path?.href) text = load('url').fileURLToPath(path);
  if (typeof text !== 'string') {
    throw wrongType('path', 'of type string or an instance of Buffer or URL', path);
  }
  if (!text.includes('\0')) return text;
  throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', "The argument 'path' must be without null bytes");
}

/** The path as WASI takes it: from the root, with ".." left for the host to follow. */
function rooted(path) {
  const text = textOf(path);
  return text && ((text[0] === '/' ? text : `${cwd()}/${text}`).replace(/^\/+/, '') || '.');
}

// The bits of st_mode for each of WASI's file types.
const TYPE_BITS = [0o10000, 0o60000, 0o20000, 0o40000, 0o100000, 0o140000, 0o140000, 0o120000];
const TESTS = {
  isFIFO: 0,
  isBlockDevice: 1,
  isCharacterDevice: 2,
  isDirectory: 3,
  isFile: 4,
  isSocket: 6,
  isSymbolicLink: 7,
};

class Stats {
  constructor(bytes) {
    const view = new DataView(bytes.buffer);
    const number = (offset) => Number(view.getBigUint64(offset, true));
    const size = number(32);
    const mode = TYPE_BITS[bytes[16]] | view.getUint16(18, true);
    Object.assign(this, { dev: number(0), mode, nlink: number(24), uid: 0, gid: 0, rdev: 0 });
    Object.assign(this, { blksize: 4096, ino: number(8), size, blocks: Math.ceil(size / 512) });
    const times = Object.entries({ atime: 40, mtime: 48, ctime: 56, birthtime: 56 });
    for (const [name, offset] of times) this[`${name}Ms`] = number(offset) / 1e6;
    for (const [name] of times) this[name] = new Date(Math.round(this[`${name}Ms`]));
  }
}

const types = new WeakMap();

class Dirent {
  constructor(name, parentPath, type) {
    Object.assign(this, { name, parentPath, path: parentPath });
    types.set(this, type);
  }
}

for (const [name, type] of Object.entries(TESTS)) {
  Stats.prototype[name] = function test() {
    return (this.mode & 0o170000) === TYPE_BITS[type];
  };
  Dirent.prototype[name] = function test() {
    return types.get(this) === type;
  };
}

/** The Stats of a path or a descriptor, or a negative error number. */
function tryStat(file, follows = true) {
  const bytes = new Uint8Array(64);
  const result =
    typeof file === 'number'
      ? native.fstat(file, bytes)
      : native.stat(rooted(file), follows, bytes);
  return result < 0 ? result : new Stats(bytes);
}

/** The entries of a folder in the order of their names, without "." and "..". */
function list(path) {
  const [DIRECTORY, MAY_READ, HEADER] = [2, 1, 24];
  const fd = check(native.open(rooted(path), DIRECTORY, 0, MAY_READ), 'scandir', path);
  const bytes = new Uint8Array(16384);
  const view = new DataView(bytes.buffer);
  const entries = [];
  try {
    for (let cookie = 0n, size = bytes.length; size === bytes.length;) {
      size = check(native.readdir(fd, cookie, bytes), 'scandir', path);
      for (let at = 0; at + HEADER <= size;) {
        const end = at + HEADER + view.getUint32(at + 16, true);
        if (end > size) break;
        const name = native.decodeUtf8(bytes.subarray(at + HEADER, end));
        if (name !== '.' && name !== '..')
          entries.push(new Dirent(name, textOf(path), bytes[at + 20]));
        cookie = view.getBigInt64(at, true);
        at = end;
      }
    }
  } finally {
    native.close(fd);
  }
  return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
}

return { Dirent, FAILURES, Stats, check, list, rooted, textOf, tryStat };
