// Finds the file that a specifier names, by node's rules for paths and for package.json.

const { coded, isObject } = load('basics');
const { basename, dirname, extname, join, resolve } = load('path');
const { existsSync, readFileSync, realpathSync, statSync } = load('fs');

/** `-C` adds to these. */
const conditions = ['node', 'module-sync', 'default'];
const manifests = new Map();
const realPaths = new Map();

const isFile = (path) => existsSync(path) && statSync(path).isFile();
const isFolder = (path) => existsSync(path) && statSync(path).isDirectory();
const isPath = (specifier) => /^(\/|\.\.?(\/|$))/.test(specifier);
const readText = (path) => readFileSync(path, 'utf8').replace(/^\ufeff/, '');
const realPath = (path) => realPaths.getOrInsertComputed(path, () => realpathSync(path));

function forgetPaths() {
  manifests.clear();
  realPaths.clear();
}

function manifestIn(folder) {
  const path = join(folder, 'package.json');
  if (!manifests.has(path) && isFile(path)) {
    try {
      const { name, main, type, exports, imports } = JSON.parse(readText(path));
      manifests.set(path, { folder, path, name, main, type, exports, imports });
    } catch (error) {
      const message = `Invalid package config ${path}: ${error.message}`;
      throw coded(Error, 'ERR_INVALID_PACKAGE_CONFIG', message);
    }
  }
  return manifests.get(path);
}

/** The manifest of the package that a folder is a part of. */
function scopeOf(folder) {
  if (basename(folder) === 'node_modules') return undefined;
  return manifestIn(folder) ?? (folder === '/' ? undefined : scopeOf(dirname(folder)));
}

/** "module", "commonjs" or "json", or undefined if only the file's syntax can tell. */
function declaredFormat(path) {
  const ending = extname(path);
  if (ending === '.json') return 'json';
  if (/^\.[cm][jt]s$/.test(ending)) return ending[1] === 'm' ? 'module' : 'commonjs';
  const type = scopeOf(dirname(path))?.type;
  return type === 'module' || type === 'commonjs' ? type : undefined;
}

function packageRoots(folder) {
  const own = basename(folder) === 'node_modules' ? [] : [join(folder, 'node_modules')];
  return folder === '/' ? own : [...own, ...packageRoots(dirname(folder))];
}

function findFile(path, endings) {
  const withEnding = (stem) => endings.map((ending) => stem + ending);
  // TypeScript imports its files by the names that their translations would have.
  const untranslated = path.replace(/\.([cm]?)js$/, '.$1ts');
  const direct = !path.endsWith('/') && [path, ...withEnding(path), untranslated].find(isFile);
  if (direct || !isFolder(path)) return direct || undefined;
  const main = manifestIn(path)?.main;
  const inside = main && typeof main === 'string' && resolve(path, main);
  const candidates = inside
    ? [inside, ...withEnding(inside), ...withEnding(`${inside}/index`)]
    : [];
  return [...candidates, ...withEnding(join(path, 'index'))].find(isFile);
}

/** The first target whose conditions hold. null is one that forbids the path. */
function chooseTarget(target, condition) {
  if (!isObject(target)) return target;
  for (const key of Object.keys(target)) {
    if (!Array.isArray(target) && key !== condition && !conditions.includes(key)) continue;
    const chosen = chooseTarget(target[key], condition);
    const isUsable = Array.isArray(target) ? /^\.\//.test(chosen) : chosen !== undefined;
    if (isUsable) return chosen;
  }
  return undefined;
}

/** Looks in "exports" or "imports". Of the patterns that match, the longest prefix wins. */
function mapped(map, name, condition) {
  if (Object.hasOwn(map, name)) return chooseTarget(map[name], condition);
  const [best] = Object.keys(map)
    .map((key) => key.split('*'))
    .filter(
      ([head, tail, more]) =>
        tail !== undefined && more === undefined && name.length > (head + tail).length,
    )
    .filter(([head, tail]) => name.startsWith(head) && name.endsWith(tail))
    .sort((a, b) => b[0].length - a[0].length || b[1].length - a[1].length);
  const target = best && chooseTarget(map[best.join('*')], condition);
  if (typeof target !== 'string') return target;
  return target.split('*').join(name.slice(best[0].length, name.length - best[1].length));
}

function targetFile(target, { folder, path }) {
  if (!/^\.\//.test(target) || /\/(\.\.|node_modules)(\/|$)/.test(target)) {
    const message = `Invalid target ${JSON.stringify(target)} defined in the package config ${path}`;
    throw coded(Error, 'ERR_INVALID_PACKAGE_TARGET', message);
  }
  return [join(folder, target)].find(isFile);
}

function findExport(manifest, subpath, { condition }) {
  const { exports, path } = manifest;
  const hasSubpaths = isObject(exports) && Object.keys(exports)[0]?.startsWith('.');
  const target = mapped(hasSubpaths ? exports : { '.': exports }, subpath, condition);
  if (target != null) return targetFile(target, manifest);
  const what =
    subpath === '.'
      ? 'No "exports" main defined'
      : `Package subpath '${subpath}' is not defined by "exports"`;
  throw coded(Error, 'ERR_PACKAGE_PATH_NOT_EXPORTED', `${what} in ${path}`);
}

function findPrivate(specifier, search) {
  const scope = scopeOf(search.folder);
  const target = scope?.imports && mapped(scope.imports, specifier, search.condition);
  if (typeof target !== 'string') {
    if (!scope?.imports && search.condition === 'require') return undefined;
    const where = scope ? ` in package ${scope.path}` : '';
    const message = `Package import specifier "${specifier}" is not defined${where}`;
    throw coded(TypeError, 'ERR_PACKAGE_IMPORT_NOT_DEFINED', message);
  }
  if (isPath(target)) return targetFile(target, scope);
  return search.builtinName(target) ?? findPackage(target, { ...search, folder: scope.folder });
}

function findPackage(specifier, search) {
  const [, name, rest] = /^((?:@[^/]*\/)?[^/]*)(.*)$/s.exec(specifier);
  const scope = scopeOf(search.folder);
  if (scope?.name === name && scope.exports != null) return findExport(scope, `.${rest}`, search);
  for (const root of search.roots) {
    const manifest = manifestIn(join(root, name));
    if (manifest?.exports != null) return findExport(manifest, `.${rest}`, search);
    const found = findPath(join(root, specifier), rest ? search : { ...search, isExact: false });
    if (found) return found;
  }
  return undefined;
}

function findPath(path, { isExact, endings }) {
  if (!isExact) return findFile(path, endings);
  if (isFile(path)) return path;
  if (!isFolder(path)) return undefined;
  const message = `Directory import '${path}' is not supported resolving ES modules`;
  throw coded(Error, 'ERR_UNSUPPORTED_DIR_IMPORT', message);
}

/**
 * The real path of a file, the name of a built-in module, or undefined. `search` has the `folder`
 * to start from, the `roots` of packages, the `condition`, the `endings` to try unless `isExact`,
 * and the function `builtinName`.
 */
function find(specifier, search) {
  let found;
  if (isPath(specifier)) {
    const slash = /(^|\/)\.{0,2}$/.test(specifier) ? '/' : '';
    found = findPath(resolve(search.folder, specifier) + slash, search);
  } else {
    found = (specifier[0] === '#' ? findPrivate : findPackage)(specifier, search);
  }
  return found?.[0] === '/' ? realPath(found) : found;
}

return { conditions, declaredFormat, find, forgetPaths, isFile, isPath, packageRoots, readText };
