// The global console: node's, with a short way to the output.

const { resets } = load('basics');
const { kBindProperties, kBindStreamsLazy } = load('internal/console/constructor');
const { formatWithOptions } = load('internal/util/inspect');
const { process } = load('process');
const { isUntouched } = load('process/stdio');

const console = load('internal/console/global');
console[kBindStreamsLazy](process);
let isIndented = false;

function textOf(values) {
  const isText = values.length === 1 && typeof values[0] === 'string';
  return isText ? values[0] : formatWithOptions({}, ...values);
}

for (const [name, fd] of Object.entries({ log: 1, info: 1, debug: 1, warn: 2, error: 2 })) {
  const usual = console[name];
  const stream = fd === 1 ? process.stdout : process.stderr;
  console[name] = {
    [name](...values) {
      if (isIndented || !isUntouched(stream)) usual(...values);
      else native.print(fd, `${textOf(values)}\n`);
    },
  }[name];
}

for (const name of ['group', 'groupCollapsed']) {
  const usual = console[name];
  console[name] = (...values) => {
    native.wake();
    usual(...values);
    isIndented = true;
  };
}

resets.push(() => {
  if (isIndented) console[kBindProperties](true, 'auto');
  isIndented = false;
});

return { console };
