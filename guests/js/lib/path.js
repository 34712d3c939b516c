// node:path, for POSIX.

const { expectType } = load('basics');

const text = (path) => expectType(path, 'string', 'path');
const isAbsolute = (path) => text(path).startsWith('/');

function segments(path) {
  const kept = [];
  for (const name of path.split('/')) {
    if (name === '..' && kept.length && kept.at(-1) !== '..') kept.pop();
    else if (name === '..' ? path[0] !== '/' : name && name !== '.') kept.push(name);
  }
  return kept;
}

function normalize(path) {
  const body = segments(text(path)).join('/');
  if (path[0] === '/' && !body) return '/';
  return (path[0] === '/' ? '/' : '') + (body || '.') + (path.endsWith('/') ? '/' : '');
}

function resolve(...paths) {
  const all = [
    load('process').cwd(),
    ...paths.map((p, i) => expectType(p, 'string', `paths[${i}]`)),
  ];
  return `/${segments(all.slice(all.findLastIndex(isAbsolute)).join('/')).join('/')}`;
}

function relative(from, to) {
  const [here, there] = [segments(resolve(from)), segments(resolve(to))];
  let shared = 0;
  while (shared < here.length && here[shared] === there[shared]) shared++;
  return [...here.slice(shared).fill('..'), ...there.slice(shared)].join('/');
}

function parse(path) {
  const root = isAbsolute(path) ? '/' : '';
  let end = path.length;
  while (path[end - 1] === '/') end--;
  const slash = end ? path.lastIndexOf('/', end - 1) : -1;
  const base = path.slice(slash + 1, end);
  const dot = base === '..' ? 0 : base.lastIndexOf('.');
  const ext = dot > 0 ? base.slice(dot) : '';
  const dir = slash > 0 ? path.slice(0, slash) : root;
  return { root, dir, base, ext, name: base.slice(0, base.length - ext.length) };
}

const path = {
  sep: '/',
  delimiter: ':',
  isAbsolute,
  normalize,
  parse,
  relative,
  resolve,
  join: (...paths) => normalize(paths.filter(text).join('/')),
  dirname: (file) => parse(file).dir || '.',
  extname: (file) => parse(file).ext,
  basename(file, suffix) {
    const { base } = parse(file);
    if (suffix === file) return '';
    return suffix && base !== suffix && base.endsWith(suffix)
      ? base.slice(0, -suffix.length)
      : base;
  },
  format({ root = '', dir, base, name = '', ext = '' }) {
    const file = base || name + (ext && ext[0] !== '.' ? '.' : '') + ext;
    return dir && dir !== root ? `${dir}/${file}` : root + file;
  },
  toNamespacedPath: (file) => file,
};
path.posix = path;

return path;
