// The command line of `node`. src/guest.c runs the request that `hooks.command` returns.

const { hidden } = load('basics');
const { process } = load('process');
const { builtin, require } = load('modules');
const { resolve } = load('path');
const fs = load('fs');

const USAGE = 'Usage: node [options] [ -e script | -p script | script.js | - ] [arguments]\n';
const TAKES_A_VALUE = ['-e', '--eval', '-r', '--require', '--input-type'];
const PRINTS = ['-p', '-pe', '--print'];
/** They tune what is not here, or turn on what always is. */
const WITHOUT_EFFECT =
  /^--(input-type|no-warnings|no-deprecation|trace-[\w-]+|experimental-[\w-]+|enable-source-maps|max-old-space-size|stack-size)$/;
const BAD_OPTION = 9;

const split = (strings) => strings.split('\0').slice(0, -1);

function refuse(message, status) {
  native.print(2, `${message}\n`);
  return status;
}

/** Takes the options off `words`. A number is an exit status. */
function parse(words) {
  const options = { preload: [] };
  while (/^-./.test(words[0] ?? '')) {
    const word = words.shift();
    if (word === '--') break;
    let [, name, value] = /^(--[^=]*)=(.*)$/s.exec(word) ?? [word, word];
    const prints = PRINTS.includes(name);
    if (TAKES_A_VALUE.includes(name) || (prints && !['-e', '--eval'].includes(words[0]))) {
      value ??= words.shift();
      if (value === undefined && !prints) {
        return refuse(`node: ${name} requires an argument`, BAD_OPTION);
      }
    }
    process.execArgv.push(...(word.includes('=') || value === undefined ? [word] : [word, value]));
    if (prints || name === '-e' || name === '--eval') {
      options.code = value;
      options.prints ||= prints;
    } else if (name === '-r' || name === '--require') {
      options.preload.push(value);
    } else if (name === '-c' || name === '--check') {
      options.checks = true;
    } else if (['-v', '--version', '-h', '--help'].includes(name)) {
      native.print(1, name.includes('v') ? `${process.version}\n` : USAGE);
      return 0;
    } else if (!WITHOUT_EFFECT.test(name)) {
      return refuse(`node: bad option: ${word}`, BAD_OPTION);
    }
  }
  return options;
}

/** As in node's REPL, code on the command line may name a built-in module without requiring it. */
function offerBuiltins() {
  for (const name of builtin('module').builtinModules) {
    if (!name.includes('/') && !(name in globalThis)) hidden(globalThis, { [name]: builtin(name) });
  }
}

function findProgram(options, words) {
  if (options.code !== undefined) {
    offerBuiltins();
    return { code: options.code, name: '[eval]', argv: words };
  }
  if (!words.length || words[0] === '-') {
    offerBuiltins();
    return { code: fs.readFileSync(0, 'utf8'), name: '[stdin]', argv: words };
  }
  const path = resolve(words[0]);
  try {
    const name = require.resolve(path);
    return { code: fs.readFileSync(name, 'utf8'), name, argv: [path, ...words.slice(1)] };
  } catch (error) {
    return refuse(`${error}`, 1);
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
  const words = split(native.commandLine(false)).slice(1);
  const options = parse(words);
  const program = typeof options === 'number' ? options : findProgram(options, words);
  if (typeof program === 'number') return program;
  const { code, name, argv } = program;
  const paths = fs.existsSync('/opt/packages') ? ['/opt/packages'] : [];
  const preload = options.preload.map((id) => `require(${JSON.stringify(id)});`).join('');
  return {
    code: preload ? preload + code.replace(/^#!/, '//') : code,
    name,
    env,
    paths: [...(env.NODE_PATH?.split(':') ?? []), ...paths],
    argv: [process.execPath, ...argv],
    prints: Boolean(options.prints),
    checks: Boolean(options.checks),
  };
};
