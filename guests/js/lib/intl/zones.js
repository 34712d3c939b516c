// Time zones, from the embedded TZif files (RFC 8536).

const { unsupported } = load('basics');
const { pairs } = load('intl/names');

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
  const [standard, summer] = [...zones.matchAll(/(?:<(.*?)>|([A-Za-z]+))([-+\d:]*)/g)].map(
    ([, quoted, plain, offset]) => ({
      letters: quoted ?? plain,
      offset: offset ? 0 - seconds(offset) : undefined,
    }),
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

/** The function from a time in seconds to the { offset, letters } then in force. */
function read(bytes) {
  const view = new DataView(bytes.buffer);
  const countsAt = (header) => [0, 1, 2, 3, 4, 5].map((i) => view.getUint32(header + 20 + 4 * i));
  const [utc, standard, leaps, oldTimes, oldTypes, oldLetters] = countsAt(0);
  const header = 44 + utc + standard + 8 * leaps + 5 * oldTimes + 6 * oldTypes + oldLetters;
  const [, , , count, typeCount, letterCount] = countsAt(header);
  const [times, choices, types] = [0, 8 * count, 9 * count].map((offset) => header + 44 + offset);
  const letters = native.decodeUtf8(bytes.subarray(types + 6 * typeCount).subarray(0, letterCount));
  const rule = native.decodeUtf8(bytes.subarray(bytes.lastIndexOf(10, -2) + 1, -1));
  const transitions = Array.from({ length: count }, (_, i) =>
    Number(view.getBigInt64(times + 8 * i)),
  );
  const periods = Array.from({ length: typeCount }, (_, i) => ({
    offset: view.getInt32(types + 6 * i),
    letters: letters.slice(bytes[types + 6 * i + 5]).split('\0')[0],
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

const UTC = { name: 'UTC', at: () => ({ offset: 0, letters: 'UTC' }) };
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

// By the zone database's letters and the offset in hours. American English abbreviates only the
// first group.
const AMERICAN = pairs(`
  UTC0:Coordinated Universal; GMT0:Greenwich Mean; HST-10:Hawaii-Aleutian Standard
  AKST-9:Alaska Standard; AKDT-8:Alaska Daylight; PST-8:Pacific Standard; PDT-7:Pacific Daylight
  MST-7:Mountain Standard; MDT-6:Mountain Daylight; CST-6:Central Standard; CDT-5:Central Daylight
  EST-5:Eastern Standard; EDT-4:Eastern Daylight; AST-4:Atlantic Standard; ADT-3:Atlantic Daylight`);
const OTHERS = pairs(`
  BST1:British Summer; WET0:Western European Standard; WEST1:Western European Summer
  CET1:Central European Standard; CEST2:Central European Summer; EET2:Eastern European Standard
  EEST3:Eastern European Summer; MSK3:Moscow Standard; SAST2:South Africa Standard
  IST5.5:India Standard; HKT8:Hong Kong Standard; JST9:Japan Standard; KST9:Korean Standard
  AWST8:Australian Western Standard; AEST10:Australian Eastern Standard
  AEDT11:Australian Eastern Daylight; NZST12:New Zealand Standard; NZDT13:New Zealand Daylight
  Asia/Dubai4:Gulf Standard; Asia/Shanghai8:China Standard; Asia/Singapore8:Singapore Standard
  America/Sao_Paulo-3:Brasilia Standard`);

function offsetText(offset, isLong) {
  const size = Math.abs(offset);
  const fields = [Math.floor(size / 3600), Math.floor(size / 60) % 60, size % 60];
  const shown = fields.slice(0, fields[2] ? 3 : fields[1] || isLong ? 2 : 1);
  const text = shown.map((field, i) => `${field}`.padStart(i || isLong ? 2 : 1, '0')).join(':');
  return `GMT${offset < 0 ? '-' : '+'}${text}`;
}

function longName(zone, { offset, letters }) {
  const key = letters + offset / 3600;
  const name = AMERICAN.get(key) ?? OTHERS.get(key) ?? OTHERS.get(zone.name + offset / 3600);
  return name && zone.name ? `${name} Time` : undefined;
}

function zoneText(zone, period, style) {
  const { offset, letters } = period;
  if (style === 'short' && zone.name && AMERICAN.has(letters + offset / 3600)) return letters;
  if (style !== 'long' || !zone.name) return offsetText(offset, style.startsWith('long'));
  const name = longName(zone, period);
  if (!name) throw unsupported(`The long name of the time zone ${zone.name}`, RangeError);
  return name;
}

/** For the end of a Date's string, whose wording the language leaves open. */
function zoneComment(zone, time) {
  const period = zone.at(Math.floor(time / 1000));
  return longName(zone, period) ?? offsetText(period.offset, true);
}

return { UTC, zoneComment, zoneNamed, zoneOfVariable, zoneText };
