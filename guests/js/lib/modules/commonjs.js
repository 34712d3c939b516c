// require, and the class Module. Tools replace its underscored functions, so each is called by name.

const { coded, expectType, resets } = load('basics');
const { dirname, extname, isAbsolute, resolve } = load('path');
const { declaredFormat, find, forgetPaths, isFile, isPath, packageRoots, readText } =
  load('modules/resolve');
const { isTypeScript, translationOf } = load('typescript');

const builtins = load('builtins');
const builtinKeys = new Set([...Object.keys(builtins), 'module']);
const keyOf = (name) => [name, name.replace(/^node:/, '')].find((key) => builtinKeys.has(key));
const builtinName = (name) => keyOf(name) && `node:${name.replace(/^node:/, '')}`;
const builtin = (name) => (keyOf(name) === 'module' ? Module : builtins[keyOf(name)]);

/** `main` is what `require.main` gives. */
const program = { main: undefined, isCommand: false };

let packageFolders = [];
resets.push(() => (packageFolders = native.request('paths') ?? packageFolders));

/** The text of each file that is loaded, by which a later run notices that one has changed. */
const sources = new Map();
let checkedRun;

function sourceOf(path) {
  sources.set(path, readText(path));
  return sources.get(path);
}

/** A new process would see an edited file, so a new run does too. */
function forgetChanged() {
  if (checkedRun === native.runCount()) return;
  checkedRun = native.runCount();
  forgetPaths();
  const cache = Module._cache;
  // process.exit() ends a run without a `catch`, even while a file is loading.
  for (const path of sources.keys()) if (cache[path]?.loaded === false) delete cache[path];
  if ([...sources].every(([path, text]) => isFile(path) && readText(path) === text)) return;
  for (const path of sources.keys()) delete cache[path];
  if (program.main) program.main.children = program.main.children.filter(({ id }) => id in cache);
  sources.clear();
  native.forgetModules();
}

/** As `find` of lib/modules/resolve.js, with the defaults of `require`. */
function locate(specifier, folder, { roots = packageRoots(folder), ...more } = {}) {
  forgetChanged();
  const endings = [...Object.keys(Module._extensions), '.cjs', '.mjs', '.ts', '.tsx'];
  const search = { folder, roots: [...roots, ...packageFolders], condition: 'require', endings };
  return builtinName(specifier) ?? find(specifier, { ...search, builtinName, ...more });
}

/** For a model that has asked for a module which node lacks or the sandbox does. */
function hintFor(specifier) {
  if (isPath(specifier) || program.isCommand) return '';
  const names = [...builtinKeys].filter((name) => !/^_|\//.test(name));
  return `\nThe built-in modules here are: ${names.join(', ')}`;
}

/** The function that a CommonJS file is the body of, or undefined if it must be an ES module. */
function compile(source, path, mayBeModule) {
  const [head, tail] = Module.wrapper;
  // The positions of a translation must come last.
  const positions = source.endsWith('#positions') ? source.slice(source.lastIndexOf('\n')) : '';
  try {
    // The head has a line of its own, so that columns are right. There is no line 0 to start at.
    return native.evaluateScript(
      `${head}\n\n${source.replace(/^#!/, '//')}${tail}${positions}`,
      path,
      -1,
    );
  } catch (error) {
    if (error instanceof SyntaxError && mayBeModule && hasModuleWords(source)) return undefined;
    throw error;
  }
}

const hasModuleWords = (source) => /\b(import|export|await)\b/.test(source);

function formatOf(path, source) {
  const code = codeOf(path, source);
  const declared = declaredFormat(path);
  // A translation keeps its imports and exports, whatever its package says.
  if (declared === 'module' || (declared && !isTypeScript(path))) return declared;
  return hasModuleWords(code) && !compile(code, path, true) ? 'module' : 'commonjs';
}

const codeOf = (path, source) => (isTypeScript(path) ? translationOf(path, source) : source);

function requireModule(path) {
  const [evaluation, namespace] = native.evaluateModule(path);
  const [state, result] = native.promiseParts(evaluation);
  if (state !== 1) {
    evaluation.catch(() => {});
    if (state === 2) throw result;
    throw coded(
      Error,
      'ERR_REQUIRE_ASYNC_MODULE',
      `${path} uses top-level await: import it instead`,
    );
  }
  if ('module.exports' in namespace) return namespace['module.exports'];
  if (!('default' in namespace) || '__esModule' in namespace) return namespace;
  // Translated code looks for this mark before it takes `default`.
  const marked = { __proto__: null, [Symbol.toStringTag]: 'Module', __esModule: true };
  for (const name of Object.keys(namespace)) {
    Object.defineProperty(marked, name, { enumerable: true, get: () => namespace[name] });
  }
  return marked;
}

function Module(id = '', parent = undefined) {
  Object.assign(this, { id, path: dirname(id), exports: {}, filename: null, loaded: false });
  this.children = [];
  Object.defineProperty(this, 'parent', { value: parent, writable: true, configurable: true });
  parent?.children?.push(this);
}

/** A run's code has no file, unless its name is that of one. */
const mainFile = () => resolve(native.runName());
const mainFolder = () => (isFile(mainFile()) ? dirname(mainFile()) : resolve());
const folderOf = (module) => (module?.filename ? dirname(module.filename) : mainFolder());

function formatOfRun() {
  forgetChanged();
  return declaredFormat(mainFile());
}

function requireFor(module) {
  const require = (id) => module.require(id);
  const resolveId = (id, options) =>
    Module._resolveFilename(expectType(id, 'string', 'request'), module, false, options);
  resolveId.paths = (id) => Module._resolveLookupPaths(id, module);
  const { _cache: cache, _extensions: extensions } = Module;
  return Object.assign(require, { resolve: resolveId, main: program.main, extensions, cache });
}

Object.assign(Module.prototype, {
  require(id) {
    return Module._load(expectType(id, 'string', 'id'), this, false);
  },

  load(filename) {
    Object.assign(this, { filename, paths: Module._nodeModulePaths(dirname(filename)) });
    (Module._extensions[extname(filename)] ?? Module._extensions['.js'])(this, filename);
    this.loaded = true;
  },

  _compile(source, filename) {
    const body = compile(source, filename, !declaredFormat(resolve(filename)));
    const { exports } = this;
    if (body)
      return body.call(exports, exports, requireFor(this), this, filename, dirname(filename));
    this.exports = requireModule(filename);
    return undefined;
  },
});

Object.assign(Module, {
  Module,
  _cache: Object.create(null),
  _pathCache: Object.create(null),
  builtinModules: [...builtinKeys].filter((name) => !name.startsWith('node:')),
  globalPaths: [],
  wrapper: ['(function (exports, require, module, __filename, __dirname) { ', '\n});'],
  wrap: (source) => Module.wrapper[0] + source + Module.wrapper[1],
  isBuiltin: (name) => Boolean(keyOf(`${name}`)),
  findSourceMap: () => undefined,

  _extensions: {
    __proto__: null,
    '.js'(module, path) {
      const source = sourceOf(path);
      const format = isTypeScript(path) ? formatOf(path, source) : declaredFormat(path);
      if (format === 'module') module.exports = requireModule(path);
      else module._compile(codeOf(path, source), path);
    },
    '.json'(module, path) {
      try {
        module.exports = JSON.parse(sourceOf(path));
      } catch (error) {
        error.message = `${path}: ${error.message}`;
        throw error;
      }
    },
    '.node'(module, path) {
      throw coded(Error, 'ERR_DLOPEN_FAILED', `${path}: this sandbox cannot load native addons`);
    },
  },

  _nodeModulePaths: (folder) => packageRoots(resolve(folder)),

  _resolveLookupPaths(id, parent) {
    if (keyOf(id)) return null;
    if (isPath(id)) return [folderOf(parent)];
    return [...(parent?.paths ?? packageRoots(folderOf(parent))), ...packageFolders];
  },

  _findPath(id, roots) {
    const within = (root) => locate(resolve(root, id), root);
    return (isAbsolute(id) ? ['/'] : roots).values().map(within).find(Boolean) ?? false;
  },

  _resolveFilename(id, parent, isMain, options) {
    if (keyOf(id)) return id;
    const found = options?.paths
      ? options.paths
          .values()
          .map((folder) => locate(id, resolve(folder)))
          .find(Boolean)
      : locate(id, folderOf(parent), { roots: parent?.paths });
    if (found) return found;
    if (id.startsWith('node:')) {
      throw coded(
        Error,
        'ERR_UNKNOWN_BUILTIN_MODULE',
        `No such built-in module: ${id}${hintFor(id)}`,
      );
    }
    const requireStack = [];
    for (let at = parent; at?.filename; at = at.parent) requireStack.push(at.filename);
    const stack = requireStack.length ? `\nRequire stack:\n- ${requireStack.join('\n- ')}` : '';
    const message = `Cannot find module '${id}'${stack}${hintFor(id)}`;
    throw Object.assign(coded(Error, 'MODULE_NOT_FOUND', message), { requireStack });
  },

  _load(id, parent, isMain) {
    const path = Module._resolveFilename(id, parent, isMain);
    if (Module._cache[path]) return Module._cache[path].exports;
    if (keyOf(path)) return builtin(path);
    const module = (Module._cache[path] = new Module(path, parent));
    if (isMain)
      load('process').process.mainModule = program.main = Object.assign(module, { id: '.' });
    try {
      module.load(path);
    } finally {
      if (!module.loaded) delete Module._cache[path];
    }
    return module.exports;
  },

  createRequire(file) {
    const path = `${file}`.startsWith('file:') ? load('url').fileURLToPath(file) : file;
    if (typeof path !== 'string' || !isAbsolute(path)) {
      const wanted = 'a file URL object, file URL string, or absolute path string';
      const message = `The argument 'filename' must be ${wanted}. Received '${file}'`;
      throw coded(TypeError, 'ERR_INVALID_ARG_VALUE', message);
    }
    const filename = path.endsWith('/') ? `${path}noop.js` : path;
    return requireFor(Object.assign(new Module(filename), { filename }));
  },
});

return {
  ...{
    Module,
    builtin,
    builtinName,
    compile,
    formatOf,
    formatOfRun,
    hasModuleWords,
    hintFor,
    locate,
  },
  ...{ mainFile, mainFolder, codeOf, program, requireFor, sourceOf },
};
