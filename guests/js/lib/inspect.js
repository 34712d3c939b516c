// util.inspect: any value as text, laid out as node does.

const { INSPECT, isObject } = load('basics');
const { escaped, inColumns, quoted, withoutColours } = load('layout');
const { classOf } = native;
const { getOwnPropertyDescriptor, getPrototypeOf, hasOwn } = Object;
const isEnumerable = (object, key) => Object.prototype.propertyIsEnumerable.call(object, key);

const defaults = {
  showHidden: false,
  depth: 2,
  colors: false,
  customInspect: true,
  showProxy: false,
  maxArrayLength: 100,
  maxStringLength: 10000,
  breakLength: 80,
  compact: 3,
  sorted: false,
  getters: false,
  numericSeparator: false,
};

const STYLES = {
  special: [36, 39],
  number: [33, 39],
  bigint: [33, 39],
  boolean: [33, 39],
  undefined: [90, 39],
  null: [1, 22],
  string: [32, 39],
  symbol: [32, 39],
  date: [35, 39],
  regexp: [31, 39],
};
const plain = (text) => text;
const coloured = (text, style) =>
  STYLES[style] ? `\x1b[${STYLES[style][0]}m${text}\x1b[${STYLES[style][1]}m` : text;

const BOXES = { Number, String, Boolean, Symbol, BigInt };
const IDENTIFIER = /^[a-zA-Z_][a-zA-Z_0-9]*$/;
const plural = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;
const more = (count) => `... ${plural(count, 'more item')}`;
const sizeOf = (Type, value) => getOwnPropertyDescriptor(Type.prototype, 'size').get.call(value);

function numberText(value, separate) {
  const text = Object.is(value, -0) ? '-0' : `${value}`;
  if (!separate || /[eIN]/.test(text)) return text;
  const [whole, fraction] = text.split('.');
  const grouped = whole.replace(/\B(?=(\d{3})+$)/g, '_');
  return fraction ? `${grouped}.${fraction.replace(/(\d{3})\B/g, '$1_')}` : grouped;
}

/** The name of the nearest constructor, or null for an object without a prototype. */
function constructorName(value) {
  for (let holder = value; holder; holder = getPrototypeOf(holder)) {
    const type = getOwnPropertyDescriptor(holder, 'constructor')?.value;
    if (typeof type !== 'function' || !type.name || !isObject(type.prototype)) continue;
    if (Object.prototype.isPrototypeOf.call(type.prototype, value)) {
      // Iterator is newer than node 20, whose iterators and generators are of type Object.
      return type === Iterator ? 'Object' : `${type.name}`;
    }
  }
  const prototype = getPrototypeOf(value);
  return prototype && `Object <${inspect(prototype, { depth: -1, customInspect: false })}>`;
}

/** "Name(size) [tag] ", where `kind` stands in for a missing name. */
function heading({ name, label }, kind, size = '') {
  const start = name === null ? `[${kind}${size}: null prototype]` : name + size;
  return label && label !== (name ?? kind) ? `${start} [${label}] ` : `${start} `;
}

function functionText(value, { name, label }, kind) {
  const own = hasOwn(value, 'name') && value.name;
  const suffix = label && label !== name ? ` [${label}]` : '';
  if (/^class\b[^(]*?[{(]/.test(Function.prototype.toString.call(value))) {
    const parent = getPrototypeOf(value)?.name;
    return `[class ${own || '(anonymous)'}${suffix}${parent ? ` extends ${parent}` : ''}]`;
  }
  const type = name === null ? `${kind} (null prototype)` : kind;
  const subclass = name !== null && name !== kind ? ` ${name}` : '';
  return `[${type}${value.name ? `: ${value.name}` : ' (anonymous)'}]${subclass}${suffix}`;
}

/** Shows once the frames that an error shares with its cause. */
function withoutSharedFrames(frames, cause) {
  if (!(cause instanceof Error) || typeof cause.stack !== 'string') return frames;
  const others = cause.stack.split('\n');
  for (let start = 0; start < frames.length - 3; start++) {
    const at = others.indexOf(frames[start]);
    let run = 0;
    while (at >= 0 && start + run < frames.length && frames[start + run] === others[at + run])
      run++;
    if (run > 3) {
      const note = `    ... ${run - 2} lines matching cause stack trace ...`;
      return frames.toSpliced(start + 1, run - 2, note);
    }
  }
  return frames;
}

function errorText(error, shape) {
  let stack = error.stack ? `${error.stack}` : Error.prototype.toString.call(error);
  const shown = (key) => ['name', 'message', 'stack'].includes(key) && stack.includes(error[key]);
  shape.keys = shape.keys.filter((key) => !shown(key));
  const add = (key) => shape.keys.includes(key) || shape.keys.push(key);
  if ('cause' in error) add('cause');
  if (Array.isArray(error.errors)) add('errors');

  // A stack is taken before a subclass can name itself.
  const name = `${error.name ?? 'Error'}`;
  const type = heading(shape, 'Error').trimEnd();
  if (
    name.endsWith('Error') &&
    name !== type &&
    new RegExp(`^${RegExp.escape(name)}(:|\n|$)`).test(stack)
  ) {
    stack = (type.includes(name) ? type : `${type} [${name}]`) + stack.slice(name.length);
  }
  const message = typeof error.message === 'string' ? error.message : '';
  const framesAt = stack.indexOf('\n    at', Math.max(stack.indexOf(message), 0) + message.length);
  if (framesAt < 0) return `[${stack}]`;
  const frames = withoutSharedFrames(stack.slice(framesAt + 1).split('\n'), error.cause);
  return `${stack.slice(0, framesAt)}\n${frames.join('\n')}`;
}

class Inspector {
  parents = [];
  /** The numbers of the objects that something inside them refers to. */
  references = new Map();
  indent = 0;
  /** The level of the object begun last, which tells how deep the one being finished goes. */
  latestLevel = 0;
  /** Past this much text, objects are only named: shared parts can make it grow without bound. */
  budget = 1 << 27;

  constructor(options) {
    this.options = options;
    this.depth = options.depth ?? Infinity;
    this.maxItems = Math.max(options.maxArrayLength ?? Infinity, 0);
    this.style = options.colors ? coloured : plain;
  }

  primitive(value) {
    const type = value === null ? 'null' : typeof value;
    if (type === 'string') return this.string(value);
    if (type !== 'number' && type !== 'bigint') return this.style(String(value), type);
    const text = numberText(value, this.options.numericSeparator);
    return this.style(type === 'bigint' ? `${text}n` : text, type);
  }

  string(whole) {
    const { maxStringLength, breakLength, compact } = this.options;
    const text = whole.slice(0, maxStringLength ?? Infinity);
    const cut = whole.length - text.length;
    const isLong = compact !== true && text.length > Math.max(16, breakLength - this.indent - 4);
    const lines = isLong ? text.match(/[^\n]*\n|[^\n]+/g) : [text];
    const joint = ` +\n${' '.repeat(this.indent + 2)}`;
    const shown = lines.map((line) => this.style(quoted(line), 'string')).join(joint);
    return cut ? `${shown}... ${plural(cut, 'more character')}` : shown;
  }

  value(original, level) {
    if (!isObject(original)) return this.primitive(original);
    let value = original;
    while (classOf(value) === 'Proxy') value = native.proxyTarget(value);
    if (value === null) return this.style('<Revoked Proxy>', 'special');

    const custom = this.options.customInspect && value[INSPECT];
    if (
      typeof custom === 'function' &&
      custom !== inspect &&
      value.constructor?.prototype !== value
    ) {
      const depth = this.depth - level;
      const options = { ...this.options, depth, stylize: this.style };
      const result = custom.call(original, depth, options, inspect);
      if (result !== original) {
        return typeof result === 'object' ? this.value(result, level) : this.indented(`${result}`);
      }
    }
    if (!this.parents.includes(value)) return this.object(value, level);
    if (!this.references.has(value)) this.references.set(value, this.references.size + 1);
    return this.style(`[Circular *${this.references.get(value)}]`, 'special');
  }

  indented(text) {
    return this.indent ? text.replaceAll('\n', `\n${' '.repeat(this.indent)}`) : text;
  }

  nested(value, level, step = 2) {
    if (typeof value === 'number') return this.primitive(value);
    this.indent += step;
    const text = this.value(value, level);
    this.indent -= step;
    return text;
  }

  /** The text for the value of an own property. */
  member(owner, property, level, step) {
    if (!property.get && !property.set) return this.nested(property.value, level, step);
    if (!property.get) return this.style('[Setter]', 'special');
    const kind = property.set ? 'Getter/Setter' : 'Getter';
    const { getters } = this.options;
    if (getters !== true && getters !== (property.set ? 'set' : 'get')) {
      return this.style(`[${kind}]`, 'special');
    }
    try {
      const value = property.get.call(owner);
      const text = this.nested(value, level);
      return isObject(value) ? `[${kind}] ${text}` : `[${kind}: ${text}]`;
    } catch (error) {
      return `[${kind}: <Inspection threw (${error?.message})>]`;
    }
  }

  property(owner, key, level) {
    const property = getOwnPropertyDescriptor(owner, key) ?? {
      value: owner[key],
      enumerable: true,
    };
    let name = key;
    if (typeof key === 'symbol') name = `[${this.style(escaped(key.toString()), 'symbol')}]`;
    else if (key === '__proto__') name = "['__proto__']";
    else if (!property.enumerable) name = `[${escaped(key)}]`;
    else if (!IDENTIFIER.test(key)) name = this.style(quoted(key), 'string');
    const step = this.options.compact === true ? 3 : 2;
    return `${name}: ${this.member(owner, property, level, step)}`;
  }

  elements(list, level) {
    const items = [];
    let indices; // looked up at the first hole
    let next = 0;
    while (next < list.length && items.length < this.maxItems) {
      const property = getOwnPropertyDescriptor(list, next);
      if (property) {
        items.push(this.member(list, property, level));
        next++;
        continue;
      }
      indices ??= Object.keys(list).filter((key) => `${key >>> 0}` === key);
      const end = Number(indices.find((index) => index > next) ?? list.length);
      items.push(this.style(`<${plural(end - next, 'empty item')}>`, 'undefined'));
      next = end;
    }
    return next < list.length ? [...items, more(list.length - next)] : items;
  }

  /** Shows the first of the `size` entries of an iterable. */
  some(entries, size, show) {
    const items = [];
    for (const entry of entries) {
      if (items.length >= this.maxItems) return [...items, more(size - items.length)];
      items.push(show(entry));
    }
    return items;
  }

  remaining(iterator, isSet, shape) {
    const [kind, flat] = native.iteratorParts(iterator);
    const entries = [];
    for (let i = 0; i < flat.length; i += 2) {
      const pair = [flat[i], flat[isSet ? i : i + 1]];
      entries.push(pair[kind === 2 ? 'slice' : 'at'](kind % 2));
    }
    shape.open = `[${isSet ? 'Set' : 'Map'} ${kind === 2 ? 'Entries' : 'Iterator'}] {`;
    shape.items = (level) => this.some(entries, entries.length, (e) => this.nested(e, level));
  }

  /** Fills in how a built-in kind of object opens, and what it shows besides its properties. */
  describe(value, kind, shape) {
    const list = (open, items) => Object.assign(shape, { open, close: ']', isList: true, items });
    const braces = (size, items) =>
      Object.assign(shape, { open: `${heading(shape, kind, size)}{`, items });
    const named = () => (shape.name === kind && !shape.label ? '' : heading(shape, kind));

    if (kind === 'Array') {
      const open = named() && heading(shape, kind, `(${value.length})`);
      list(`${open}[`, value.length ? (level) => this.elements(value, level) : undefined);
    } else if (kind === 'Arguments') {
      shape.open = '[Arguments] {';
    } else if (ArrayBuffer.isView(value) && kind !== 'DataView') {
      const items = () => this.some(value, value.length, (item) => this.primitive(item));
      list(`${heading(shape, kind, `(${value.length})`)}[`, value.length ? items : undefined);
    } else if (kind === 'Map') {
      const size = sizeOf(Map, value);
      const pair = (level) => (e) => `${this.nested(e[0], level)} => ${this.nested(e[1], level)}`;
      const items = (level) => this.some(Map.prototype.entries.call(value), size, pair(level));
      braces(`(${size})`, size ? items : undefined);
    } else if (kind === 'Set') {
      const size = sizeOf(Set, value);
      const items = (level) =>
        this.some(Set.prototype.values.call(value), size, (item) => this.nested(item, level));
      braces(`(${size})`, size ? items : undefined);
    } else if (kind === 'Map Iterator' || kind === 'Set Iterator') {
      this.remaining(value, kind === 'Set Iterator', shape);
    } else if (kind === 'WeakMap' || kind === 'WeakSet') {
      braces('', () => [this.style('<items unknown>', 'special')]);
    } else if (kind === 'Promise') {
      const [state, result] = native.promiseParts(value);
      const mark = this.style(state ? '<rejected>' : '<pending>', 'special');
      braces('', (level) => [
        state ? (state === 2 ? `${mark} ` : '') + this.nested(result, level) : mark,
      ]);
    } else if (kind === 'ArrayBuffer' || kind === 'SharedArrayBuffer') {
      shape.keys.unshift('byteLength');
      braces('', () => [value.detached ? '(detached)' : this.contents(new Uint8Array(value))]);
    } else if (kind === 'DataView') {
      shape.keys.unshift('byteLength', 'byteOffset', 'buffer');
      braces('');
    } else if (typeof value === 'function') {
      const type = /^(Async)?(Generator)?Function$/.test(kind) ? kind : 'Function';
      Object.assign(shape, { base: functionText(value, shape, type), style: 'special' });
    } else if (kind === 'RegExp') {
      Object.assign(shape, {
        base: named() + RegExp.prototype.toString.call(value),
        style: 'regexp',
      });
    } else if (kind === 'Date') {
      const text = Date.prototype.toJSON.call(value) ?? 'Invalid Date';
      Object.assign(shape, { base: named() + text, style: 'date' });
    } else if (kind === 'Error' || value instanceof Error) {
      shape.base = this.indented(errorText(value, shape));
    } else if (hasOwn(BOXES, kind)) {
      const inner = inspect(BOXES[kind].prototype.valueOf.call(value));
      const subclass = shape.name === kind ? '' : ` (${shape.name ?? 'null prototype'})`;
      Object.assign(shape, { base: `[${kind}${subclass}: ${inner}]`, style: kind.toLowerCase() });
    } else {
      braces('');
    }
  }

  contents(bytes) {
    const hex = bytes.subarray(0, this.maxItems).toHex().replace(/..\B/g, '$& ');
    const rest = bytes.length - this.maxItems;
    const text = rest > 0 ? `${hex} ... ${plural(rest, 'more byte')}` : hex;
    return `${this.style('[Uint8Contents]', 'special')}: <${text}>`;
  }

  keysOf(value, kind) {
    const { showHidden } = this.options;
    const isIndexed = kind.endsWith('Array') || kind === 'String';
    const keys = isIndexed ? native.namedKeys(value) : Reflect.ownKeys(value);
    return showHidden ? keys : keys.filter((key) => isEnumerable(value, key));
  }

  object(value, level) {
    const kind = classOf(value);
    const name = constructorName(value);
    let label = value[Symbol.toStringTag];
    if (typeof label !== 'string' || isEnumerable(value, Symbol.toStringTag)) label = '';
    const shape = { name, label, keys: this.keysOf(value, kind), base: '', open: '{', close: '}' };
    const isPlain = kind === 'Object' && name === 'Object' && !label;
    if (!isPlain) this.describe(value, kind, shape);

    if (!shape.items && shape.keys.length === 0) {
      return shape.base ? this.style(shape.base, shape.style) : shape.open + shape.close;
    }
    if (level > this.depth || this.budget < 0) {
      const title = heading(shape, kind).trimEnd();
      return this.style(name === null ? title : `[${title}]`, 'special');
    }
    this.parents.push(value);
    this.latestLevel = level;
    const items = shape.items?.(level + 1) ?? [];
    const properties = shape.keys.map((key) => this.property(value, key, level + 1));
    this.parents.pop();

    const { sorted } = this.options;
    const order = sorted === true ? undefined : sorted;
    if (sorted && shape.isList) properties.sort(order);
    const entries = items.length ? items.concat(properties) : properties;
    if (sorted && !shape.isList) entries.sort(order);
    if (this.references.has(value)) {
      const mark = this.style(`<ref *${this.references.get(value)}>`, 'special');
      shape.base = shape.base ? `${mark} ${shape.base}` : mark;
    }
    const text = this.arrange(entries, shape, value, level);
    this.budget -= text.length;
    return text;
  }

  fits(entries, start, base) {
    const { breakLength, colors } = this.options;
    let length = start + entries.length;
    for (let i = 0; i < entries.length && length <= breakLength; i++) {
      if (entries[i].includes('\n')) return false;
      length += (colors ? withoutColours(entries[i]) : entries[i]).length;
    }
    return length <= breakLength && !base.includes('\n');
  }

  arrange(entries, { base, open, close, isList }, value, level) {
    const { compact, breakLength } = this.options;
    const start = base ? `${base} ${open}` : open;
    const margin = `\n${' '.repeat(this.indent)}`;
    if (compact === true) {
      if (this.fits(entries, 0, base)) return `${start} ${entries.join(', ')} ${close}`;
      const first = start.length === 1 ? ' ' : `${margin}  `;
      return `${start}${first}${entries.join(`,${margin}  `)} ${close}`;
    }
    let rows = entries;
    if (compact >= 1 && isList && entries.length > 6) {
      rows = inColumns(entries, {
        hasRest: entries.length > this.maxItems,
        alignRight: entries.every((_, i) => ['number', 'bigint'].includes(typeof value[i])),
        room: breakLength - this.indent,
        compact,
      });
    }
    // Only the innermost `compact` levels share a line.
    if (compact >= 1 && rows.length === entries.length && this.latestLevel - level < compact) {
      const used = rows.length + this.indent + open.length + base.length + 10;
      if (this.fits(rows, used, base)) return `${start} ${rows.join(', ')} ${close}`;
    }
    return `${start}${margin}  ${rows.join(`,${margin}  `)}${margin}${close}`;
  }
}

function inspect(value, options, depth, colors) {
  let settings = defaults;
  if (isObject(options)) settings = { ...defaults, ...options };
  else if (options !== undefined || depth !== undefined)
    settings = { ...defaults, showHidden: options };
  if (depth !== undefined) Object.assign(settings, { depth, colors });
  return new Inspector(settings).value(value, 0);
}

inspect.custom = INSPECT;
Object.defineProperty(inspect, 'defaultOptions', {
  get: () => defaults,
  set: (options) => Object.assign(defaults, options),
});

return { inspect, numberText };
