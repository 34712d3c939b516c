// The rarer conversions that src/values.c leaves to JavaScript.

const { bytesOf } = load('basics');

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:T([\d:]{8})(\.\d+)?(?:Z|([+-])([\d:.]+))?)?$/;
const { getTime, toISOString } = Date.prototype;
const { values: membersOf } = Set.prototype;

/** A Date holds no zone and no microseconds, so one that is unchanged goes back as it came. */
const origins = new WeakMap();

/** A time with no offset is local, which is UTC. */
function dateFrom(text, head) {
  const match = typeof text === 'string' && MOMENT.exec(text);
  if (!match) return text;
  const [, day, clock = '00:00:00', part = '.', sign, offset = '0'] = match;
  const [hours, minutes = 0, seconds = 0] = offset.split(':').map(Number);
  const shift = (sign === '-' ? -1000 : 1000) * (3600 * hours + 60 * minutes + seconds);
  const time = Date.parse(`${day}T${clock}${part.padEnd(4, '0').slice(0, 4)}Z`) - shift;
  const date = new Date(time);
  origins.set(date, { time, parts: [text, head ?? (match[2] ? 'datetime' : 'date')] });
  return date;
}

const holdsDates = (column) => `${(column?.levels ?? column)?.dtype}`.startsWith('datetime64');
const datesIn = (cells) => (Array.isArray(cells) ? cells.map(datesIn) : dateFrom(cells));

function rowsFrom(rows, { index = [], columns }) {
  for (const { key } of [...index, ...columns].filter(holdsDates)) {
    for (const row of rows) row[key] = dateFrom(row[key]);
  }
  return rows;
}

function seriesFrom(plain, about) {
  if (Array.isArray(plain) && about.index.length) return rowsFrom(plain, about);
  if (!holdsDates(about.columns[0])) return plain;
  if (Array.isArray(plain)) return datesIn(plain);
  const isMap = plain instanceof Map;
  const pairs = [...(isMap ? plain : Object.entries(plain))].map(([k, v]) => [k, dateFrom(v)]);
  return isMap ? new Map(pairs) : Object.fromEntries(pairs);
}

function mapFromItems(items) {
  const map = new Map();
  for (let i = 0; i < items.length; i += 2) map.set(items[i], items[i + 1]);
  return map;
}

/** A set whose members are equal here, such as a Decimal and its text, stays a list. */
function setFrom(items) {
  const set = new Set(items);
  return set.size === items.length ? set : items;
}

const makers = new Map(
  Object.entries({
    array: (cells, about) => (holdsDates(about) ? datesIn(cells) : cells),
    date: dateFrom,
    datetime: dateFrom,
    dict: mapFromItems,
    frame: rowsFrom,
    frozenset: setFrom,
    records: rowsFrom,
    series: seriesFrom,
    set: setFrom,
  }),
);

Object.assign(hooks, {
  /** A value of a type that JavaScript lacks stays plain. */
  join(plain, head) {
    const make = makers.get(head.type ?? head);
    return make ? make(plain, head) : plain;
  },

  /** The plain form and the type of a Date or a Set. */
  split(object) {
    if (native.classOf(object) === 'Set') return [[...membersOf.call(object)], 'set'];
    const [time, origin] = [getTime.call(object), origins.get(object)];
    if (Number.isNaN(time)) return [null, undefined];
    return origin?.time === time ? origin.parts : [toISOString.call(object), 'datetime'];
  },

  bigintFromHex: (hex) => (hex[0] === '-' ? -BigInt(`0x${hex.slice(1)}`) : BigInt(`0x${hex}`)),

  /** A BigInt that fits 64 bits, else its hex digits. */
  integerForWire(whole) {
    const integer = BigInt(whole);
    return BigInt.asIntN(64, integer) === integer ? integer : integer.toString(16);
  },

  mapFromItems,

  /** What stands for an instance in a call to the host. */
  dataOf(object) {
    if (typeof object.toJSON === 'function') return object.toJSON();
    if (Array.isArray(object)) return [...object];
    if (object instanceof DataView) return bytesOf(object);
    if (object instanceof Error) return { name: object.name, message: object.message, ...object };
    const kind = Object.prototype.toString.call(object).slice(8, -1);
    if (kind === 'Object' || kind === 'Module') return { ...object };
    const hint = kind === 'Promise' ? ': await it first' : '';
    throw new TypeError(`Cannot send a value of type ${kind} to the host${hint}`);
  },
});
