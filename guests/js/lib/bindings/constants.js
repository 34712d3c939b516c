// The numbers of Linux, libuv, zlib and OpenSSL that node's modules show.

const { readText } = load('node');

const numbered = (prefix, names, first) =>
  Object.fromEntries(names.split(/\s+/).map((name, at) => [prefix + name, first + at]));
const prefixed = (prefix, values) =>
  Object.fromEntries(Object.entries(values).map(([name, value]) => [prefix + name, value]));
const bare = (...parts) => Object.assign(Object.create(null), ...parts);

const SIGNALS = `HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD
  CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS`;

const os = bare({
  UV_UDP_REUSEADDR: 4,
  dlopen: bare({ RTLD_LAZY: 1, RTLD_NOW: 2, RTLD_GLOBAL: 256, RTLD_LOCAL: 0, RTLD_DEEPBIND: 8 }),
  errno: bare(load('bindings/uv').linux),
  signals: bare(numbered('SIG', SIGNALS, 1), { SIGIOT: 6, SIGPOLL: 29 }),
  priority: bare(
    prefixed('PRIORITY_', { LOW: 19, BELOW_NORMAL: 10, NORMAL: 0, ABOVE_NORMAL: -7, HIGH: -14, HIGHEST: -20 }),
  ),
});

const permissions = Object.entries({ USR: 6, GRP: 3, OTH: 0 }).map(([who, shift]) =>
  prefixed('S_I', {
    [`RWX${who[0]}`]: 7 << shift,
    [`R${who}`]: 4 << shift,
    [`W${who}`]: 2 << shift,
    [`X${who}`]: 1 << shift,
  }),
);
const copying = { COPYFILE_EXCL: 1, COPYFILE_FICLONE: 2, COPYFILE_FICLONE_FORCE: 4 };

const fs = bare(
  { UV_FS_SYMLINK_DIR: 1, UV_FS_SYMLINK_JUNCTION: 2, UV_FS_O_FILEMAP: 0 },
  numbered('UV_DIRENT_', 'UNKNOWN FILE DIR LINK FIFO SOCKET CHAR BLOCK', 0),
  prefixed('O_', { RDONLY: 0, WRONLY: 1, RDWR: 2, CREAT: 0o100, EXCL: 0o200, NOCTTY: 0o400 }),
  prefixed('O_', { TRUNC: 0o1000, APPEND: 0o2000, NONBLOCK: 0o4000, DSYNC: 0o10000 }),
  prefixed('O_', { DIRECT: 0o40000, DIRECTORY: 0o200000, NOFOLLOW: 0o400000 }),
  prefixed('O_', { NOATIME: 0o1000000, SYNC: 0o4010000 }),
  prefixed('S_IF', { MT: 0o170000, REG: 0o100000, DIR: 0o40000, CHR: 0o20000, BLK: 0o60000 }),
  prefixed('S_IF', { IFO: 0o10000, LNK: 0o120000, SOCK: 0o140000 }),
  ...permissions,
  { F_OK: 0, R_OK: 4, W_OK: 2, X_OK: 1 },
  copying,
  prefixed('UV_FS_', copying),
);

const zlib = bare(
  JSON.parse(readText('zlib.json')),
  numbered('', 'DEFLATE INFLATE GZIP GUNZIP DEFLATERAW INFLATERAW UNZIP BROTLI_DECODE BROTLI_ENCODE', 1),
  prefixed('Z_MIN_', { WINDOWBITS: 8, CHUNK: 64, MEMLEVEL: 1, LEVEL: -1 }),
  prefixed('Z_MAX_', { WINDOWBITS: 15, CHUNK: Infinity, MEMLEVEL: 9, LEVEL: 9 }),
  prefixed('Z_DEFAULT_', { WINDOWBITS: 15, CHUNK: 16384, MEMLEVEL: 8, LEVEL: -1 }),
  numbered('BROTLI_DECODER_PARAM_', 'DISABLE_RING_BUFFER_REALLOCATION LARGE_WINDOW', 0),
  { BROTLI_DEFAULT_MODE: 0 },
);

const crypto = bare(
  prefixed('RSA_', { PKCS1_PADDING: 1, NO_PADDING: 3, PKCS1_OAEP_PADDING: 4, PKCS1_PSS_PADDING: 6 }),
  prefixed('RSA_PSS_SALTLEN_', { DIGEST: -1, MAX_SIGN: -2, AUTO: -2 }),
  prefixed('POINT_CONVERSION_', { COMPRESSED: 2, UNCOMPRESSED: 4, HYBRID: 6 }),
);

return { crypto, fs, os, zlib };
