// import, and the `require` of a run. src/modules.c calls the hooks.

const { coded, isObject } = load('basics');
const { dirname, extname, resolve } = load('path');
const { declaredFormat, isPath } = load('modules/resolve');
const commonjs = load('modules/commonjs');
const { Module, builtin, builtinName, formatOf, hintFor, locate, mainFile, mainFolder } = commonjs;
const { isTypeScript } = load('typescript');

const DATA_URL = /^data:([^,;]*)[^,]*?(;base64)?,(.*)$/s;

/** A module's name is its file's path, or a URL if it has a query or no file. */
const pathOf = (name) => (name.startsWith('file:') ? load('url').fileURLToPath(name) : name);
const urlOf = (name) => (name[0] === '/' ? load('url').pathToFileURL(name).href : name);
const isJson = (name) =>
  extname(pathOf(name)) === '.json' || name.startsWith('data:application/json');

/** The files that declare themselves ES modules. In a run, others may import as `require` would. */
const modules = new Set();
const isStrict = (importer) =>
  commonjs.program.isCommand ? !isTypeScript(importer) : modules.has(importer);

function resolveName(specifier, importer) {
  if (DATA_URL.test(specifier)) return specifier;
  const from = pathOf(importer);
  const folder = from[0] === '/' ? dirname(from) : mainFolder();
  const isExact = isStrict(importer);
  const isUrl =
    specifier.startsWith('file:') || (importer && isPath(specifier) && /[?#%]/.test(specifier));
  const url = isUrl && new (load('url').URL)(specifier, urlOf(`${folder}/`));
  const wanted = url ? load('url').fileURLToPath(url) : specifier;
  const found = locate(wanted, folder, { condition: 'import', isExact });
  if (found) return url && url.search + url.hash ? urlOf(found) + url.search + url.hash : found;
  if (specifier.startsWith('node:')) return Module._resolveFilename(specifier);
  const what = !isPath(wanted)
    ? `package '${wanted}'`
    : `module '${isExact ? resolve(folder, wanted) : wanted}'`;
  const error = coded(
    Error,
    'ERR_MODULE_NOT_FOUND',
    `Cannot find ${what} imported from ${from}${hintFor(wanted)}`,
  );
  throw isPath(wanted)
    ? Object.assign(error, { url: url.href ?? urlOf(resolve(folder, wanted)) })
    : error;
}

function checkAttributes(name, importer, { type, ...others }) {
  const refuse = (code, problem) => {
    throw coded(TypeError, `ERR_IMPORT_${code}`, problem);
  };
  for (const [key, value] of Object.entries(others)) {
    refuse(
      'ATTRIBUTE_UNSUPPORTED',
      `Import attribute "${key}" with value "${value}" is not supported`,
    );
  }
  if (type === undefined) {
    if (!isStrict(importer) || !isJson(name)) return;
    refuse(
      'ASSERTION_TYPE_MISSING',
      `Module "${urlOf(name)}" needs an import attribute of type "json"`,
    );
  }
  if (type !== 'json')
    refuse('ASSERTION_TYPE_UNSUPPORTED', `Import attribute type "${type}" is unsupported`);
  if (!isJson(name))
    refuse('ASSERTION_TYPE_FAILED', `Module "${urlOf(name)}" is not of type "json"`);
}

/** The names that node finds in a CommonJS file without running it, and in those it passes on. */
function namesInText(path, source, seen = new Set([path])) {
  let found;
  try {
    found = load('node').requirePackage('cjs-module-lexer/lexer').parse(source);
  } catch {
    return [];
  }
  const namesOf = (specifier) => {
    let other;
    try {
      other = Module.createRequire(path).resolve(specifier);
    } catch {
      return [];
    }
    if (seen.has(other) || !/^\/.*(?<!\.json|\.node)$/s.test(other)) return [];
    return namesInText(other, commonjs.codeOf(other, commonjs.sourceOf(other)), seen.add(other));
  };
  return [...found.exports, ...found.reexports.flatMap(namesOf)];
}

/** What src/engine/foreign.h asks for. Until a file has run, it seems to export every name. */
class Foreign {
  #hasRun = false;
  #exports;
  #promised = [];

  /** `source` is that of a CommonJS file, which may assign a name later. */
  constructor(name, evaluate, source) {
    Object.assign(this, { name, evaluate, source });
    if (source === undefined) this.run();
  }

  run() {
    if (!this.#hasRun) this.#exports = this.evaluate();
    this.#hasRun = true;
  }

  #hasNames() {
    return isObject(this.#exports) && !isJson(this.name);
  }

  get(key) {
    if (key === 'default' || !this.#hasRun) return this.#exports;
    if (this.#hasNames() && Object.hasOwn(this.#exports, key)) return this.#exports[key];
    if (this.#promised.includes(key) || this.source?.includes(`exports.${key}`)) return undefined;
    if (this.source === undefined)
      throw new SyntaxError(`No export named '${key}' in module '${this.name}'`);
    throw new SyntaxError(
      `Named export '${key}' not found. The requested module '${this.name}' is a CommonJS module`,
    );
  }

  names() {
    if (!this.#hasRun) {
      const path = pathOf(this.name);
      this.#promised = namesInText(path, commonjs.codeOf(path, this.source));
      return ['default', ...this.#promised];
    }
    if (!this.#hasNames()) return ['default'];
    const mark = Object.hasOwn(this.#exports, '__esModule') ? ['__esModule'] : [];
    return ['default', ...mark, ...Object.keys(this.#exports)];
  }
}

Object.assign(hooks, {
  resolveImport(specifier, importer, attributes) {
    const name = resolveName(specifier, importer);
    checkAttributes(name, importer, attributes ?? {});
    return name;
  },

  loadImport(name) {
    if (builtinName(name)) return new Foreign(name, () => builtin(name));
    const [, , base64, data] = DATA_URL.exec(name) ?? [];
    if (data !== undefined) {
      const text = builtin('buffer')
        .Buffer.from(decodeURIComponent(data), base64 && 'base64')
        .toString();
      return isJson(name) ? new Foreign(name, () => JSON.parse(text)) : text;
    }
    const path = pathOf(name);
    const source = commonjs.sourceOf(path);
    const format = formatOf(path, source);
    if (format !== 'module') {
      return new Foreign(name, () => Module._load(path), format === 'json' ? undefined : source);
    }
    if (!isTypeScript(path) && declaredFormat(path)) modules.add(name);
    return commonjs.codeOf(path, source);
  },

  importMeta(name = mainFile(), meta = {}) {
    const filename = pathOf(name);
    if (filename[0] === '/') Object.assign(meta, { dirname: dirname(filename), filename });
    meta.resolve = (specifier) => {
      try {
        return urlOf(resolveName(`${specifier}`, name));
      } catch (error) {
        if (!error.url) throw error;
        return error.url;
      }
    };
    return Object.assign(meta, { url: urlOf(name) });
  },

  /** Whether the code of a run that has a name is an ES module. */
  isModule: () =>
    native.request('isModule') ??
    (/\.m?[jt]s$/.test(native.runName()) && commonjs.formatOfRun() === 'module'),
});

const main = (commonjs.program.main = new Module('.'));

return { builtin, main, mainFile, mainFolder, require: commonjs.requireFor(main) };
