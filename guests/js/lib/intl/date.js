// Intl.DateTimeFormat.

const { unsupported } = load('basics');
const { Options, defined, joined, localeOf, part } = load('intl/options');
const { local: defaults } = load('intl/local');
const { zoneNamed, zoneText } = load('intl/zones');

const MONTHS =
  'January February March April May June July August September October November December'.split(
    ' ',
  );
const WEEKDAYS = 'Sunday Monday Tuesday Wednesday Thursday Friday Saturday'.split(' ');
const [NUMERIC, WORDS] = ['numeric 2-digit', 'narrow short long'];
const FIELDS = {
  ...{ weekday: WORDS, era: WORDS, year: NUMERIC, month: `${NUMERIC} ${WORDS}`, day: NUMERIC },
  ...{ hour: NUMERIC, minute: NUMERIC, second: NUMERIC },
  timeZoneName: 'short long shortOffset longOffset shortGeneric longGeneric',
};
const USUAL_DATE = { year: 'numeric', month: 'numeric', day: 'numeric' };
const USUAL_TIME = { hour: 'numeric', minute: '2-digit', second: '2-digit' };
const DATE_STYLES = {
  full: { ...USUAL_DATE, weekday: 'long', month: 'long' },
  long: { ...USUAL_DATE, month: 'long' },
  medium: { ...USUAL_DATE, month: 'short' },
  short: { ...USUAL_DATE, year: '2-digit' },
};
const TIME_STYLES = {
  full: { ...USUAL_TIME, timeZoneName: 'long' },
  long: { ...USUAL_TIME, timeZoneName: 'short' },
  medium: USUAL_TIME,
  short: { hour: 'numeric', minute: '2-digit' },
};

// A pattern is text with each field's name in braces.

function datePattern({ weekday, era, year, month, day }) {
  const isWord = month && !NUMERIC.includes(month);
  const ending = era ? ' {era}' : '';
  const present = [month && '{month}', day && '{day}', year && '{year}'].filter(Boolean);
  if (day && year && !month)
    throw unsupported('A date with a day and year but no month', RangeError);
  let date = present.join(isWord ? ' ' : '/');
  if (isWord && day && year) date = '{month} {day}, {year}';
  if (!weekday) return date + ending;
  if (!date) return `{weekday}${ending}`;
  return month && day ? `{weekday}, ${date}${ending}` : `${date}${ending} {weekday}`;
}

function timePattern({ hour, minute, second, fractionalSecondDigits, hour12 }) {
  if (hour && second && !minute)
    throw unsupported('A time with an hour and second but no minute', RangeError);
  const clock = [hour && '{hour}', minute && '{minute}', second && '{second}']
    .filter(Boolean)
    .join(':');
  const fraction = fractionalSecondDigits ? `${clock && '.'}{fractionalSecond}` : '';
  return clock + fraction + (hour && hour12 ? '\u202f{dayPeriod}' : '');
}

function patternOf(fields) {
  const date = datePattern(fields);
  const time = [timePattern(fields), fields.timeZoneName && '{timeZoneName}']
    .filter(Boolean)
    .join(' ');
  if (!date || !time) return date || time;
  if (date === '{weekday}' && fields.hour) return `${date} ${time}`;
  return date + (fields.month === 'long' ? ' at ' : ', ') + time;
}

/** `wants` is "date", "time" or "both" for Date's methods, which differ in their defaults. */
function fieldsOf(options, wants) {
  const fields = {};
  for (const [name, allowed] of Object.entries(FIELDS))
    fields[name] = options.choice(name, allowed);
  fields.fractionalSecondDigits = options.integer('fractionalSecondDigits', 1, 3);
  if (fields.timeZoneName?.endsWith('Generic')) options.only('timeZoneName');
  const [dateStyle, timeStyle] = ['dateStyle', 'timeStyle'].map((name) =>
    options.choice(name, 'full long medium short'),
  );
  if (dateStyle || timeStyle) {
    const clash = Object.keys(fields).find((name) => fields[name]);
    if (clash)
      throw new TypeError(
        `Can't set option ${clash} when ${dateStyle ? 'dateStyle' : 'timeStyle'} is used`,
      );
    if (wants === 'date' && timeStyle) throw new TypeError('Invalid option : timeStyle');
    if (wants === 'time' && dateStyle) throw new TypeError('Invalid option : dateStyle');
    return {
      ...DATE_STYLES[dateStyle],
      ...TIME_STYLES[timeStyle],
      styles: { dateStyle, timeStyle },
    };
  }
  const hasDate = fields.weekday || fields.year || fields.month || fields.day;
  const hasTime = fields.hour || fields.minute || fields.second || fields.fractionalSecondDigits;
  if (wants === 'date' ? !hasDate : wants !== 'time' && !hasDate && !hasTime)
    Object.assign(fields, USUAL_DATE);
  if (!hasTime && (wants === 'time' || (wants === 'both' && !hasDate)))
    Object.assign(fields, USUAL_TIME);
  return fields;
}

const word = (text, style) => text.slice(0, { narrow: 1, short: 3 }[style]);
const figure = (number, style) =>
  style === '2-digit' ? `${number % 100}`.padStart(2, '0') : `${number}`;

/** Each field's text, from a Date whose UTC time is the local time. */
const WRITERS = {
  weekday: (date, f) => word(WEEKDAYS[date.getUTCDay()], f.weekday),
  era(date, f) {
    const [short, long] =
      date.getUTCFullYear() > 0 ? ['AD', 'Anno Domini'] : ['BC', 'Before Christ'];
    return f.era === 'long' ? long : word(short, f.era);
  },
  year: (date, f) => figure(Math.max(date.getUTCFullYear(), 1 - date.getUTCFullYear()), f.year),
  month: (date, f) =>
    NUMERIC.includes(f.month)
      ? figure(date.getUTCMonth() + 1, f.month)
      : word(MONTHS[date.getUTCMonth()], f.month),
  day: (date, f) => figure(date.getUTCDate(), f.day),
  hour(date, f) {
    const span = f.hour12 ? 12 : 24;
    return figure(date.getUTCHours() % span || (f.hourCycle === `h${span}` ? span : 0), f.hour);
  },
  minute: (date, f) => figure(date.getUTCMinutes(), f.minute),
  second: (date, f) => figure(date.getUTCSeconds(), f.second),
  fractionalSecond: (date, f) =>
    `${1000 + date.getUTCMilliseconds()}`.slice(1, 1 + f.fractionalSecondDigits),
  dayPeriod: (date) => (date.getUTCHours() < 12 ? 'AM' : 'PM'),
};

/** The constructor's third argument is ours only if it is one of these. */
const WANTS = { date: Symbol('date'), time: Symbol('time'), both: Symbol('both') };

class DateTimeFormat {
  #general;
  #fields;
  #zone;
  #pieces;

  constructor(locales = undefined, given = undefined, wants = undefined) {
    const locale = localeOf(locales);
    const options = new Options('Intl.DateTimeFormat', given);
    options.only('dayPeriod');
    const fields = fieldsOf(options, typeof wants === 'symbol' ? wants.description : undefined);
    const { timeZone } = options.given;
    this.#zone = timeZone === undefined ? defaults.zone : zoneNamed(timeZone);
    this.#general = {
      locale,
      calendar: options.only('calendar', 'gregory'),
      numberingSystem: options.only('numberingSystem', 'latn'),
      timeZone: this.#zone.name,
    };
    if (fields.hour) {
      const { hour12 } = options.given;
      const asked = options.choice('hourCycle', 'h11 h12 h23 h24', 'h12');
      // As in node 20, `hour12: false` makes midnight 24:00.
      fields.hourCycle = hour12 === undefined ? asked : hour12 ? 'h12' : 'h24';
      fields.hour12 = fields.hourCycle < 'h2';
      if (!fields.hour12) fields.hour = '2-digit';
    }
    const isAlone = !fields.hour && !(fields.minute && fields.second);
    for (const name of ['minute', 'second']) fields[name] &&= isAlone ? 'numeric' : '2-digit';
    this.#fields = fields;
    this.#pieces = patternOf(fields).split(/[{}]/);
  }

  formatToParts(when = Date.now()) {
    const time = new Date(Number(when)).getTime();
    if (Number.isNaN(time)) throw new RangeError('Invalid time value');
    const period = this.#zone.at(Math.floor(time / 1000));
    const local = new Date(time + period.offset * 1000);
    const write = (name) =>
      name === 'timeZoneName'
        ? zoneText(this.#zone, period, this.#fields[name])
        : WRITERS[name](local, this.#fields);
    return this.#pieces
      .map((piece, i) => (i % 2 ? part(piece, write(piece)) : part('literal', piece)))
      .filter(({ value }) => value);
  }

  get format() {
    // V8 keeps the narrow space of the locale's data out of whole strings.
    return (when) => joined(this.formatToParts(when)).replace('\u202f', ' ');
  }

  resolvedOptions() {
    const { hourCycle, hour12, styles, ...fields } = this.#fields;
    return defined({ ...this.#general, hourCycle, hour12, ...(styles ?? fields) });
  }
}

return { DateTimeFormat, WANTS };
