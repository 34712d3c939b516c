// The command line of `node`. src/guest.c runs the request that `hooks.command` returns.

const { hidden } = load('basics');
const { process } = load('process');
const { builtin, require } = load('modules');
const { Module, codeOf, compile, formatOf, hasModuleWords, program } = load('modules/commonjs');
const { conditions, readText } = load('modules/resolve');
const { basename, extname, resolve } = load('path');
const { options: libraryOptions, require: requireInternal } = load('node');
const fs = load('fs');

const USAGE = 'Usage: node [options] [ -e script | -p script | script.js | - ] [arguments]\n';
const TAKES_A_VALUE = [
  '-e',
  '--eval',
  '-r',
  '--require',
  '--import',
  '-C',
  '--conditions',
  '--input-type',
  '--env-file',
];
/** Those that node's own library reads, by whether each takes a value. */
const LIBRARY_OPTIONS = {
  ...{ '--test': false, '--test-only': false, '--test-force-exit': false },
  ...{ '--no-warnings': false, '--test-concurrency': true, '--test-timeout': true },
  ...{ '--test-name-pattern': true, '--test-reporter': true, '--test-shard': true },
  '--test-reporter-destination': true,
};
const COMMONJS_GLOBALS = ['require', 'module', 'exports', '__filename', '__dirname'];
const PRINTS = ['-p', '-pe', '--print'];
/** They tune what is not here, or turn on what always is. */
const WITHOUT_EFFECT =
  /^--(disable-warning|no-experimental-[\w-]+|harmony[\w-]*|trace-[\w-]+|experimental-(?!loader|permission|policy|default-type)[\w-]+|enable-source-maps|max-old-space-size|stack-size)$/;
const BAD_OPTION = 9;

const split = (strings) => strings.split('\0').slice(0, -1);

function refuse(message, status) {
  native.print(2, `${message}\n`);
  return status;
}

let options;

/** Moves the options from `words` to `taken`. Gives an exit status if there is nothing to run. */
function parse(words, taken) {
  while (/^-./.test(words[0] ?? '')) {
    const word = words.shift();
    if (word === '--') break;
    let [, name, value] = /^(--[^=]*)=(.*)$/s.exec(word) ?? [word, word];
    const prints = PRINTS.includes(name);
    if (
      TAKES_A_VALUE.includes(name) ||
      LIBRARY_OPTIONS[name] ||
      (prints && !['-e', '--eval'].includes(words[0]))
    ) {
      value ??= words.shift();
      if (value === undefined && !prints) {
        return refuse(`node: ${name} requires an argument`, BAD_OPTION);
      }
    }
    taken.push(...(word.includes('=') || value === undefined ? [word] : [word, value]));
    if (prints || name === '-e' || name === '--eval') {
      options.code = value;
      options.prints ||= prints;
    } else if (name === '-r' || name === '--require') {
      options.preload.push(value);
    } else if (Object.hasOwn(LIBRARY_OPTIONS, name)) {
      const known = libraryOptions.get(name);
      if (Array.isArray(known)) known.push(value);
      else libraryOptions.set(name, /^\d+$/.test(value) ? Number(value) : (value ?? true));
    } else if (name === '--no-deprecation') {
      process.noDeprecation = true;
    } else if (name === '--experimental-test-coverage') {
      native.print(2, 'node: coverage cannot be collected in this sandbox; the tests run without it\n');
    } else if (name === '--env-file') {
      if (!fs.existsSync(value)) return refuse(`node: ${value}: not found`, BAD_OPTION);
      Object.assign(options.env, load('util').parseEnv(readText(resolve(value))));
    } else if (name === '--import') {
      options.imports.push(value);
    } else if (name === '-C' || name === '--conditions') {
      conditions.push(value);
    } else if (name === '--input-type') {
      options.inputType = value;
    } else if (name === '-c' || name === '--check') {
      options.checks = true;
    } else if (['-v', '--version', '-h', '--help'].includes(name)) {
      native.print(1, name.includes('v') ? `${process.version}\n` : USAGE);
      return 0;
    } else if (!WITHOUT_EFFECT.test(name)) {
      return refuse(`node: bad option: ${word}`, BAD_OPTION);
    }
  }
  return undefined;
}

/** As in node's REPL, code on the command line may name a built-in module without requiring it. */
function offerBuiltins() {
  for (const name of Module.builtinModules) {
    if (name.includes('/') || name in globalThis) continue;
    const set = (value) => hidden(globalThis, { [name]: value });
    Object.defineProperty(globalThis, name, { get: () => builtin(name), set, configurable: true });
  }
}

function findProgram(options, words) {
  if (libraryOptions.get('--test')) return { code: '', name: '[test]', argv: words };
  if (options.code !== undefined) return { code: options.code, name: '[eval]', argv: words };
  if (!words.length || words[0] === '-') {
    return { code: fs.readFileSync(0, 'utf8'), name: '[stdin]', argv: words };
  }
  const path = resolve(words[0]);
  try {
    const name = require.resolve(path);
    return { code: readText(name), name, argv: [path, ...words.slice(1)] };
  } catch (error) {
    return refuse(`${error}`, 1);
  }
}

/** Code that is in no file is an ES module if it cannot be a script. */
function isModule({ inputType }, code) {
  try {
    return inputType ? inputType === 'module' : hasModuleWords(code) && !compile(code, '', true);
  } catch {
    return false;
  }
}

hooks.command = () => {
  const env = {};
  for (const entry of split(native.commandLine(true))) {
    const at = entry.indexOf('=');
    if (at > 0) env[entry.slice(0, at)] = entry.slice(at + 1);
  }
  Object.assign(process, { pid: native.processId(0), ppid: native.processId(1) });
  const folder = native.workingFolder();
  if (!folder) return refuse('node: the working directory has been removed', 1);
  load('process').startIn(folder);
  Object.assign(program, { main: undefined, isCommand: true });
  const [invoked, ...words] = split(native.commandLine(false));
  const command = basename(invoked ?? '');
  if (command === 'npm' || command === 'npx') {
    words.unshift(load('process/npm').prepareNpm(command, env));
  }
  if (env.NODE_NO_WARNINGS === '1') libraryOptions.set('--no-warnings', true);
  options = { preload: [], imports: [], env: {} };
  const status = parse(env.NODE_OPTIONS?.match(/\S+/g) ?? [], []) ?? parse(words, process.execArgv);
  const found = status ?? findProgram(options, words);
  if (typeof found === 'number') return found;
  const { code, name, argv } = found;
  const paths = fs.existsSync('/opt/packages') ? ['/opt/packages'] : [];
  return {
    code,
    name,
    env: { ...options.env, ...env },
    paths: [...(env.NODE_PATH?.split(':') ?? []), ...paths],
    argv: [process.execPath, ...argv],
    prints: Boolean(options.prints),
    isModule: name[0] !== '/' && isModule(options, code),
  };
};

function checkSyntax(name, source) {
  const code = codeOf(name, source);
  if (name[0] === '/' ? formatOf(name, source) === 'module' : native.request('isModule'))
    native.checkModule(code, name);
  else compile(code, name);
}

function runFile(path) {
  const hasLoader = extname(path) !== '.js' && extname(path) in Module._extensions;
  if (!hasLoader && formatOf(path, native.request('code')) === 'module')
    return native.evaluateModule(path)[0];
  Module._load(path, null, true);
  return undefined;
}

const importFile = (id) => native.evaluateModule(hooks.resolveImport(id, '[import]'))[0];

/** Gives null if the request's code is still to run, and a promise for an ES module. */
hooks.runFiles = () => {
  const name = native.runName();
  if (options.checks) return checkSyntax(name, native.request('code'));
  if (name === '[test]') return void requireInternal('internal/main/test_runner');
  if (name.startsWith('/opt/js/npm/')) load('process/npm').explainFailedFetches();
  for (const id of options.preload) require(id);
  if (name[0] === '/' || native.request('isModule')) {
    for (const global of COMMONJS_GLOBALS) delete globalThis[global];
  }
  if (name[0] !== '/') {
    require.main = undefined;
    if (!native.request('isModule')) offerBuiltins();
    options.imports.forEach(importFile);
    return null;
  }
  if (!options.imports.length) return runFile(name);
  const imported = options.imports.reduce(
    (last, id) => last.then(() => importFile(id)),
    Promise.resolve(),
  );
  return imported.then(() => runFile(name));
};
