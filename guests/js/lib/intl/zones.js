// Time zones, from the embedded TZif files (RFC 8536).

const index = JSON.parse(native.decodeUtf8(native.readEmbedded('zones.json')));
const spellings = new Map(Object.keys(index).map((name) => [name.toLowerCase(), name]));
const AMERICAN_RULES = ['M3.2.0', 'M11.1.0'];
const POSIX_FORM = /^(<[^>]+>|[A-Za-z]{3,})[-+]?\d/;

function seconds(clock) {
  const [hours, minutes = 0, rest = 0] = clock.replace(/^[-+]/, '').split(':').map(Number);
  return (clock[0] === '-' ? -1 : 1) * (hours * 3600 + minutes * 60 + rest);
}

/** From a year to the local time at which a rule such as "M3.2.0/2" or "J60" takes effect. */
function readRule(rule) {
  const [date, clock = '2'] = rule.split('/');
  const [number, week, weekday] = date.replace(/^[MJ]/, '').split('.').map(Number);
  return (year) => {
    let start = Date.UTC(year, 0, number + 1);
    if (date[0] === 'J') start = Date.UTC(year, 0) + Date.UTC(1970, 0, number);
    if (date[0] === 'J' && number >= 60) start = Date.UTC(year, 2, number - 59);
    if (date[0] === 'M') {
      const first = new Date(Date.UTC(year, number - 1, 1));
      let day = ((weekday - first.getUTCDay() + 7) % 7) + 7 * (week - 1);
      if (day >= new Date(Date.UTC(year, number, 0)).getUTCDate()) day -= 7;
      start = Date.UTC(year, number - 1, day + 1);
    }
    return start / 1000 + seconds(clock);
  };
}

/** The function for a POSIX string, such as holds after a zone's last transition. */
function readPosix(text) {
  const [zones, ...rules] = text.split(',');
  const [standard, summer] = [...zones.matchAll(/(?:<.*?>|[A-Za-z]+)([-+\d:]*)/g)].map(
    ([, offset]) => ({ offset: offset ? 0 - seconds(offset) : undefined }),
  );
  if (!summer) return () => standard;
  summer.offset ??= standard.offset + 3600;
  const [start, end] = (rules.length === 2 ? rules : AMERICAN_RULES).map(readRule);
  let latest, from, to;
  return (time) => {
    const year = new Date((time + standard.offset) * 1000).getUTCFullYear();
    if (year !== latest) [from, to] = [start(year) - standard.offset, end(year) - summer.offset];
    latest = year;
    return (from < to ? time >= from && time < to : time >= from || time < to) ? summer : standard;
  };
}

/** The function from a time in seconds to the { offset } then in force. */
function read(bytes) {
  const view = new DataView(bytes.buffer);
  const countsAt = (header) => [0, 1, 2, 3, 4, 5].map((i) => view.getUint32(header + 20 + 4 * i));
  const [utc, standard, leaps, oldTimes, oldTypes, oldLetters] = countsAt(0);
  const header = 44 + utc + standard + 8 * leaps + 5 * oldTimes + 6 * oldTypes + oldLetters;
  const [, , , count, typeCount] = countsAt(header);
  const [times, choices, types] = [0, 8 * count, 9 * count].map((offset) => header + 44 + offset);
  const rule = native.decodeUtf8(bytes.subarray(bytes.lastIndexOf(10, -2) + 1, -1));
  const transitions = Array.from({ length: count }, (_, i) =>
    Number(view.getBigInt64(times + 8 * i)),
  );
  const periods = Array.from({ length: typeCount }, (_, i) => ({
    offset: view.getInt32(types + 6 * i),
  }));
  const byRule = rule && readPosix(rule);
  return (time) => {
    if (byRule && !(time < transitions[count - 1])) return byRule(time);
    let passed = 0;
    for (let end = count; passed < end; ) {
      const middle = (passed + end) >> 1;
      if (transitions[middle] <= time) passed = middle + 1;
      else end = middle;
    }
    return periods[passed ? bytes[choices + passed - 1] : 0];
  };
}

const UTC = { name: 'UTC', at: () => ({ offset: 0 }) };
const known = new Map();

function zoneNamed(given) {
  const name = spellings.get(`${given}`.toLowerCase());
  if (!name) throw new RangeError(`Invalid time zone specified: ${given}`);
  if (/^(Etc\/)?(UTC|UCT|GMT[-+]?0?|Universal|Zulu|Greenwich)$/.test(name)) return UTC;
  return known.getOrInsertComputed(name, () => ({
    name,
    at: read(native.readEmbedded(`zones/${index[name]}`)),
  }));
}

/** What `TZ` stands for. As in the C library, a value that means nothing is UTC. */
function zoneOfVariable(value) {
  const name = value.replace(/^:/, '').replace(/^\/.*\/zoneinfo\//, '');
  if (Object.hasOwn(index, name)) return zoneNamed(name);
  return POSIX_FORM.test(value) ? { at: readPosix(value) } : UTC;
}

return { UTC, zoneNamed, zoneOfVariable };
