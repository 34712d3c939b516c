// require and import: of the built-in modules, and of files.

const { coded, expectType, isObject, resets } = load('basics');
const { cwd } = load('process');
const { dirname, extname, join, resolve } = load('path');
const { fileURLToPath, pathToFileURL } = load('url');
const fs = load('fs');
const { isTypeScript, translationOf } = load('typescript');

const builtins = new Map(Object.entries(load('builtins')));
const builtin = (name) => builtins.get(name.replace(/^node:/, ''));

let packageFolders = [];
resets.push(() => (packageFolders = native.request('paths') ?? packageFolders));

const cache = Object.create(null);
/** The text of each file that is loaded, by which a later run notices that one has changed. */
const sources = new Map();
let checkedRun;

const isFile = (path) => fs.existsSync(path) && fs.statSync(path).isFile();
const readText = (path) => fs.readFileSync(path, 'utf8').replace(/^\ufeff/, '');

function sourceOf(path) {
  sources.set(path, readText(path));
  return sources.get(path);
}

/** A new process would see an edited file, so a new run does too. */
function forgetChanged() {
  if (checkedRun === native.runCount()) return;
  checkedRun = native.runCount();
  // process.exit() ends a run without a `catch`, even while a file is loading.
  for (const path of sources.keys()) if (cache[path]?.loaded === false) delete cache[path];
  if ([...sources].every(([path, text]) => isFile(path) && readText(path) === text)) return;
  for (const path of sources.keys()) delete cache[path];
  sources.clear();
  native.forgetModules();
}

/** Follows the conditions of a package's "exports". */
function exported(target, condition) {
  if (!isObject(target)) return target;
  const choices = Array.isArray(target)
    ? target
    : Object.keys(target)
        .filter((key) => [condition, 'node', 'default'].includes(key))
        .map((key) => target[key]);
  return choices.map((choice) => exported(choice, condition)).find(Boolean);
}

function manifestIn(folder) {
  const path = join(folder, 'package.json');
  return isFile(path) ? JSON.parse(readText(path)) : {};
}

function findFile(path) {
  const endings = ['', '.js', '.json', '.cjs', '.mjs', '.ts', '.tsx'];
  // TypeScript imports its files by the names that their translations would have.
  const untranslated = path.replace(/\.([cm]?)js$/, '.$1ts');
  const direct = [...endings.map((ending) => path + ending), untranslated].find(isFile);
  if (direct) return direct;
  const { main } = manifestIn(path);
  const inside = main && join(path, main);
  const candidates = inside ? [inside, `${inside}.js`, `${inside}/index.js`] : [];
  return [...candidates, ...['js', 'json', 'ts'].map((end) => `${path}/index.${end}`)].find(isFile);
}

function findPackage(specifier, folder, condition) {
  const [, name, rest] = specifier.match(/^((?:@[^/]*\/)?[^/]*)(.*)$/s);
  const roots = [];
  for (let at = folder; at !== '/'; at = dirname(at)) roots.push(join(at, 'node_modules'));
  for (const root of [...roots, '/node_modules', ...packageFolders]) {
    const { exports } = manifestIn(join(root, name));
    const target = exported(exports?.[`.${rest}`] ?? (rest ? undefined : exports), condition);
    const found = findFile(join(root, name, target ?? rest));
    if (found) return found;
  }
  return undefined;
}

/** "node:" and a built-in module's name, or the real path of a file. */
function locate(specifier, folder, condition) {
  forgetChanged();
  if (builtin(specifier)) return `node:${specifier.replace(/^node:/, '')}`;
  const wanted = specifier.startsWith('file:') ? fileURLToPath(specifier) : specifier;
  const isPath = /^(\/|\.\.?(\/|$))/.test(wanted);
  const found = isPath ? findFile(resolve(folder, wanted)) : findPackage(wanted, folder, condition);
  if (found) return fs.realpathSync(found);
  const names = [...builtins.keys()].filter((name) => !name.includes('/'));
  const hint = isPath ? '' : `\nThe built-in modules here are: ${names.join(', ')}`;
  const code = condition === 'require' ? 'MODULE_NOT_FOUND' : 'ERR_MODULE_NOT_FOUND';
  throw coded(Error, code, `Cannot find module '${specifier}'${hint}`);
}

/** The function that a CommonJS file is the body of, or undefined for an ES module. */
function compile(path, source) {
  if (extname(path) === '.mjs' || isTypeScript(path)) return undefined;
  const head = '(function (exports, require, module, __filename, __dirname) { ';
  try {
    return native.evaluateScript(`${head}${source.replace(/^#!/, '//')}\n})`, path);
  } catch (error) {
    const mayBeModule = extname(path) !== '.cjs' && /\b(import|export|await)\b/.test(source);
    if (error instanceof SyntaxError && mayBeModule) return undefined;
    throw error;
  }
}

function requireModule(path) {
  const [evaluation, namespace] = native.evaluateModule(path);
  const [state, result] = native.promiseParts(evaluation);
  if (state === 1) return namespace;
  evaluation.catch(() => {});
  if (state === 2) throw result;
  throw coded(Error, 'ERR_REQUIRE_ASYNC_MODULE', `${path} uses top-level await: import it instead`);
}

function requireFile(path) {
  if (cache[path]) return cache[path].exports;
  const source = sourceOf(path);
  const module = { id: path, path: dirname(path), exports: {}, filename: path, loaded: false };
  cache[path] = module;
  try {
    const body = extname(path) !== '.json' && compile(path, source);
    if (body)
      body.call(
        module.exports,
        module.exports,
        requireFrom(() => module.path),
        module,
        path,
        module.path,
      );
    else module.exports = body === false ? JSON.parse(source) : requireModule(path);
  } catch (error) {
    delete cache[path];
    throw error;
  }
  module.loaded = true;
  return module.exports;
}

const main = { id: '.', exports: {} };

function requireFrom(folder) {
  const find = (id) => locate(expectType(id, 'string', 'id'), folder(), 'require');
  const require = (id) => builtin(`${id}`) ?? requireFile(find(id));
  return Object.assign(require, { cache, main, resolve: (id) => (builtin(id) ? id : find(id)) });
}

const mainFile = () => resolve(native.runName());
const mainFolder = () => (isFile(mainFile()) ? dirname(mainFile()) : cwd());

builtins.set('module', {
  builtinModules: [...builtins.keys(), 'module'],
  isBuiltin: (name) => Boolean(builtin(name)),
  createRequire: (file) =>
    requireFrom(() => dirname(`${file}`.startsWith('file:') ? fileURLToPath(file) : file)),
});

Object.assign(hooks, {
  resolveImport: (specifier, importer) =>
    locate(specifier, importer[0] === '/' ? dirname(importer) : mainFolder(), 'import'),

  loadImport(name) {
    if (!builtin(name) && extname(name) !== '.json' && !compile(name, sourceOf(name))) {
      return isTypeScript(name) ? translationOf(name, sources.get(name)) : sources.get(name);
    }
    const exports = builtin(name) ?? requireFile(name);
    return { ...(isObject(exports) && extname(name) !== '.json' ? exports : {}), default: exports };
  },

  importMeta: (filename = mainFile(), meta = {}) =>
    Object.assign(meta, {
      dirname: dirname(filename),
      filename,
      url: pathToFileURL(filename).href,
    }),
});

return { builtin, main, mainFile, mainFolder, require: requireFrom(mainFolder) };
