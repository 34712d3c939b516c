// console and util.format.

const { isObject, resets, tag } = load('basics');
const { inspect, numberText } = load('inspect');
const layout = load('layout');

const builtinPrototypes = new Set(
  [Object, Array, Error, Date, RegExp, Function, Map, Set, Promise, Number, String, Boolean].map(
    (type) => type.prototype,
  ),
).add(Object.getPrototypeOf(Uint8Array.prototype));

function hasOwnWording(object) {
  for (let holder = object; holder; holder = Object.getPrototypeOf(holder)) {
    if (Object.hasOwn(holder, 'toString') || Object.hasOwn(holder, Symbol.toPrimitive)) {
      return !builtinPrototypes.has(holder);
    }
  }
  return false;
}

function asNumber(value, convert) {
  if (typeof value === 'bigint' && convert !== parseFloat) return `${value}n`;
  return typeof value === 'symbol' ? 'NaN' : numberText(convert(value));
}

const CONVERSIONS = {
  s(value, options) {
    if (typeof value === 'number' || typeof value === 'bigint') return asNumber(value, Number);
    if (typeof value !== 'object' || value === null || hasOwnWording(value)) return String(value);
    return inspect(value, { ...options, depth: 0, colors: false });
  },
  d: (value) => asNumber(value, Number),
  i: (value) => asNumber(value, parseInt),
  f: (value) => asNumber(value, parseFloat),
  j(value) {
    try {
      return JSON.stringify(value);
    } catch (error) {
      if (error.message?.startsWith('Converting circular')) return '[Circular]';
      throw error;
    }
  },
  o: (value, options) => inspect(value, { ...options, showHidden: true, depth: 4 }),
  O: (value, options) => inspect(value, options),
  c: () => '',
};

function formatWithOptions(options, ...values) {
  let next = 0;
  let text = '';
  if (typeof values[0] === 'string') {
    text = values[next++];
    if (values.length > 1 && text.includes('%')) {
      text = text.replace(/%([sdifjoOc%])/g, (match, letter) => {
        if (letter === '%') return '%';
        return next < values.length ? CONVERSIONS[letter](values[next++], options) : match;
      });
    }
  }
  for (; next < values.length; next++) {
    const value = values[next];
    text += (next ? ' ' : '') + (typeof value === 'string' ? value : inspect(value, options));
  }
  return text;
}

const format = (...values) => formatWithOptions(undefined, ...values);

function cell(value) {
  const isLarge = isObject(value) && !Array.isArray(value) && Object.keys(value).length > 2;
  return inspect(value, { depth: isLarge ? -1 : 0, maxArrayLength: 3, breakLength: Infinity });
}

function tableOf(data, wanted) {
  const kind = native.classOf(data);
  if (kind === 'Map' || (kind === 'Map Iterator' && native.iteratorParts(data)[0] === 2)) {
    const rows = [...data].map(([key, value], i) => [`${i}`, cell(key), cell(value)]);
    return layout.table(['(iteration index)', 'Key', 'Values'], rows);
  }
  if (kind === 'Set' || kind === 'Set Iterator' || kind === 'Map Iterator') {
    const rows = [...data].map((value, i) => [`${i}`, cell(value)]);
    return layout.table(['(iteration index)', 'Values'], rows);
  }
  const entries = Object.entries(data);
  const seen = Object.create(null);
  for (const key of wanted ??
    entries.flatMap(([, row]) => (isObject(row) ? Object.keys(row) : []))) {
    seen[key] = true;
  }
  const columns = Object.keys(seen);
  const hasValues = !wanted && entries.some(([, row]) => !isObject(row));
  const rows = entries.map(([index, row]) => [
    index,
    ...columns.map((key) => (isObject(row) && Object.hasOwn(row, key) ? cell(row[key]) : '')),
    ...(hasValues ? [isObject(row) ? '' : cell(row)] : []),
  ]);
  return layout.table(['(index)', ...columns, ...(hasValues ? ['Values'] : [])], rows);
}

function duration(ms) {
  if (ms < 1000) return `${Number(ms.toFixed(3))}ms`;
  if (ms < 60000) return `${(ms / 1000).toFixed(3)}s`;
  return `${Math.floor(ms / 60000)}:${((ms % 60000) / 1000).toFixed(3).padStart(6, '0')} (m:ss.mmm)`;
}

let margin = '';
resets.push(() => (margin = ''));
const counts = new Map();
const stopwatches = new Map();
const { stdout, stderr } = load('process');
const ownWrite = stdout.write;

function print(stream, text) {
  const line = `${margin ? margin + text.replaceAll('\n', `\n${margin}`) : text}\n`;
  // Programs capture output by replacing `write`.
  if (stream.write === ownWrite) native.print(stream.fd, line);
  else stream.write(line);
}

const console = {
  log: (...values) => print(stdout, formatWithOptions(undefined, ...values)),
  info: (...values) => print(stdout, format(...values)),
  debug: (...values) => print(stdout, format(...values)),
  dirxml: (...values) => print(stdout, format(...values)),
  warn: (...values) => print(stderr, format(...values)),
  error: (...values) => print(stderr, format(...values)),
  dir: (value, options) => print(stdout, inspect(value, { customInspect: false, ...options })),
  trace(...values) {
    const message = format(...values);
    print(stderr, `Trace${message && `: ${message}`}${native.frames()}`);
  },
  assert(condition, ...values) {
    if (condition) return;
    const [first, ...rest] = values;
    console.warn(values.length ? `Assertion failed: ${first}` : 'Assertion failed', ...rest);
  },
  table(data, columns) {
    console.log(data !== null && typeof data === 'object' ? tableOf(data, columns) : data);
  },
  group(...values) {
    if (values.length) console.log(...values);
    native.wake();
    margin += '  ';
  },
  groupCollapsed: (...values) => console.group(...values),
  groupEnd() {
    margin = margin.slice(2);
  },
  count(label = 'default') {
    counts.set(`${label}`, (counts.get(`${label}`) ?? 0) + 1);
    console.log(`${label}: ${counts.get(`${label}`)}`);
  },
  countReset(label = 'default') {
    counts.delete(`${label}`);
  },
  time(label = 'default') {
    stopwatches.set(`${label}`, native.now());
  },
  timeLog(label = 'default', ...values) {
    const start = stopwatches.get(`${label}`);
    if (start === undefined) print(stderr, `Warning: No such label '${label}'`);
    else console.log('%s: %s', label, duration(native.now() - start), ...values);
  },
  timeEnd(label = 'default') {
    console.timeLog(label);
    stopwatches.delete(`${label}`);
  },
  clear() {},
};
tag({ prototype: console }, 'console');

return { console, format, formatWithOptions };
