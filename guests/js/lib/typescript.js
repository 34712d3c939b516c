// TypeScript: a run, which the host has translated and perhaps checked, and files.
// guests/typescript/src/run.go writes what this reads.

const { coded } = load('basics');
const { dirname } = load('path');
const fs = load('fs');

/** The source and the translation of each TypeScript file that has been imported, by real path. */
const translations = new Map();

const isTypeScript = (path) => /\.([cm]?ts|tsx)$/.test(path);

/** The command tsc translates a file, with those that it imports. */
function translate(path, source) {
  const { spawnSync } = load('builtins').child_process;
  const done = spawnSync('/usr/bin/tsc', ['--translateForNode', path], { maxBuffer: Infinity });
  if (done.status !== 0) {
    const cause = done.error ? 'that needs the typescript pack' : `${done.stderr}`;
    throw coded(TypeError, 'ERR_UNKNOWN_FILE_EXTENSION', `Cannot translate ${path}: ${cause}`);
  }
  const { code, modules, failure, problems } = JSON.parse(done.stdout);
  if (problems)
    refuse(
      failure,
      problems.map((each) => ({ file: path, ...each })),
    );
  for (const [name, each] of Object.entries({ ...modules, [path]: { source, code } })) {
    translations.set(name, each);
  }
}

function translationOf(path, source) {
  if (translations.get(path)?.source !== source) translate(path, source);
  return translations.get(path).code;
}

function succeeds(attempt) {
  try {
    attempt();
    return true;
  } catch {
    return false;
  }
}

/** The checker cannot know the names that JavaScript has made, nor the built-in modules. */
function isMistaken({ name, module }) {
  if (name) return succeeds(() => native.evaluateScript(name, 'node:typescript'));
  return Boolean(module) && succeeds(() => load('modules').require.resolve(module));
}

function refuse(type, problems) {
  const place = ({ file = native.runName(), line, column }) => `${file}:${line}:${column}`;
  const message = problems.map((each) => `${place(each)} error ${each.message}`).join('\n');
  const error = type === 'SyntaxError' ? new SyntaxError(message) : new TypeError(message);
  const first = problems.find((each) => !each.file) ?? problems[0];
  error.stack = `${type}: ${message}\n    at ${place(first)}`;
  throw error;
}

/** Keeps the run's declarations for later checks. A full disk costs only that. */
function remember({ file, append, replace }) {
  succeeds(() => {
    fs.mkdirSync(dirname(file), { recursive: true });
    if (append) fs.appendFileSync(file, append);
    else fs.writeFileSync(file, replace);
  });
}

hooks.takeTranslation = () => {
  const translated = native.request('translated');
  if (translated.unfinished) throw new Error(translated.unfinished);
  const problems = translated.problems?.filter((each) => !isMistaken(each));
  if (problems?.length) refuse(translated.failure, problems);
  for (const [path, each] of Object.entries(translated.modules ?? {})) translations.set(path, each);
  if (translated.file) remember(translated);
};

return { isTypeScript, translationOf };
