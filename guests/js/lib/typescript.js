// The guest's part in a run of TypeScript, which the host has translated and perhaps checked.
// guests/typescript/src/run.go writes what this reads.

const { coded } = load('basics');
const { dirname } = load('path');
const fs = load('fs');

/** The source and the translation of each TypeScript file that a run has imported, by real path. */
const translations = new Map();

const isTypeScript = (path) => /\.([cm]?ts|tsx)$/.test(path);

function translationOf(path, source) {
  const known = translations.get(path);
  if (known?.source === source) return known.code;
  throw coded(
    Error,
    'ERR_UNKNOWN_FILE_EXTENSION',
    `Cannot load ${path}: a TypeScript file must exist before the run, and a run of ts must ` +
      'import it by a literal name that leads to it from /home/user',
  );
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
