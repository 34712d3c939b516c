// libuv's errors, whose numbers are Linux's, negated. `native` gives WASI's.

const { readText } = load('node');

const { linux, uv, wasi } = JSON.parse(readText('errno.json'));
const errors = new Map(uv.map(([number, ...texts]) => [number, texts]));
wasi[Object.keys(wasi).find((number) => wasi[number] === 'ENOTCAPABLE')] = 'EACCES';

/** The results of `native` that are failures, by name. */
const FAILURES = Object.fromEntries(
  Object.entries(wasi)
    .reverse()
    .map(([number, name]) => [name, -number]),
);

const toUv = (result) => (result < 0 ? -(linux[wasi[-result]] ?? linux.EIO) : result);

/** Returns the result of a call, or throws its error. */
function check(result, syscall, path, dest) {
  if (result >= 0) return result;
  const errno = toUv(result);
  const [code, description] = errors.get(errno) ?? ['UNKNOWN', 'unknown error'];
  const paths = [path, dest].filter((each) => each !== undefined).map((each) => ` '${each}'`);
  const error = new Error(`${code}: ${description}, ${syscall}${paths.join(' ->')}`);
  Object.assign(error, { errno, code, syscall });
  if (path !== undefined) error.path = `${path}`;
  if (dest !== undefined) error.dest = `${dest}`;
  throw error;
}

return {
  ...{ FAILURES, check, linux, toUv, errmap: errors },
  ...Object.fromEntries(uv.map(([number, name]) => [`UV_${name}`, number])),
  errname: (number) => errors.get(number)?.[0] ?? `Unknown system error ${number}`,
  getErrorMap: () => new Map(errors),
  getErrorMessage: (number) => errors.get(number)?.[1] ?? `Unknown system error ${number}`,
};
