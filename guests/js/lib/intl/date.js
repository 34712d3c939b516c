// Intl.DateTimeFormat, whose options become ICU's date skeletons.

const { local } = load('intl/local');
const { calendarName, chooseLocale, numberingSystemOf } = load('intl/locale');
const { Options, defined, partsOf, placeIn, remembered } = load('intl/options');
const { zoneNamed } = load('intl/zones');
const { icu } = native;

const STYLES = 'full long medium short';
const numeric = (letter) => ({ numeric: letter, '2-digit': letter + letter });
const words = (letter) => ({
  narrow: letter.repeat(5),
  short: letter.repeat(3),
  long: letter.repeat(4),
});

/** By option and value, the letters of a skeleton. */
const FIELDS = {
  ...{ weekday: words('E'), era: words('G'), year: numeric('y') },
  ...{ month: { ...numeric('M'), ...words('M') }, day: numeric('d') },
  ...{ dayPeriod: { ...words('B'), short: 'B' }, hour: numeric('j'), minute: numeric('m') },
  ...{ second: numeric('s'), fractionalSecondDigits: { 1: 'S', 2: 'SS', 3: 'SSS' } },
  timeZoneName: {
    short: 'z',
    long: 'zzzz',
    shortOffset: 'O',
    longOffset: 'OOOO',
    shortGeneric: 'v',
    longGeneric: 'vvvv',
  },
};
const HOURS = { h11: 'K', h12: 'h', h23: 'H', h24: 'k' };
/** By ICU's number for a field. */
const TYPES = {
  ...{ 0: 'era', 1: 'year', 2: 'month', 3: 'day', 4: 'hour', 5: 'hour', 6: 'minute', 7: 'second' },
  ...{ 8: 'fractionalSecond', 9: 'weekday', 14: 'dayPeriod', 15: 'hour', 16: 'hour' },
  ...{ 17: 'timeZoneName', 19: 'weekday', 20: 'year', 24: 'timeZoneName', 25: 'weekday' },
  ...{
    26: 'month',
    30: 'yearName',
    31: 'timeZoneName',
    34: 'relatedYear',
    35: 'dayPeriod',
    36: 'dayPeriod',
  },
};

const patternsOf = remembered(icu.openPatterns);
const stylePattern = remembered(icu.stylePattern);
const openDates = remembered(icu.openDates);
const openRanges = remembered(icu.openDateRanges);
const calendarOf = remembered((tag) => calendarName(icu.calendars(tag)[0]));
const bestPattern = remembered((tag, skeleton, hour) =>
  icu
    .bestPattern(patternsOf(tag), skeleton)
    .replace(/'[^']*'|[hHkK]/g, (each) => (each[0] === "'" ? each : hour)),
);

/** The constructor's third argument is ours only if it is one of these. */
const WANTS = { date: Symbol('date'), time: Symbol('time'), both: Symbol('both') };

/** Date's three methods and the class differ in what they show unless asked. */
function addUsualFields(fields, wants) {
  const hasDate = fields.weekday || fields.year || fields.month || fields.day;
  const hasTime =
    fields.dayPeriod ||
    fields.hour ||
    fields.minute ||
    fields.second ||
    fields.fractionalSecondDigits;
  if (wants === WANTS.date ? !hasDate : wants !== WANTS.time && !hasDate && !hasTime) {
    fields.year = fields.month = fields.day = 'numeric';
  }
  if (!hasTime && (wants === WANTS.time || (wants === WANTS.both && !hasDate))) {
    fields.hour = fields.minute = fields.second = 'numeric';
  }
}

/** As in node 20, `hour12` keeps the locale's choice between counting from 0 and from 1. */
function hourCycleOf(tag, hour12, asked) {
  const usual = Object.keys(HOURS)[icu.hourCycle(patternsOf(tag))];
  if (hour12 === undefined) return asked ?? usual;
  return (usual === 'h11' || usual === 'h23' ? ['h23', 'h11'] : ['h24', 'h12'])[+Boolean(hour12)];
}

const lettersOf = (pattern) => pattern.replace(/'[^']*'/g, '');

function styledPattern(tag, { dateStyle, timeStyle }, hour) {
  const pattern = stylePattern(tag, placeIn(STYLES, dateStyle), placeIn(STYLES, timeStyle));
  if (!timeStyle || lettersOf(pattern).includes(hour)) return pattern;
  return bestPattern(
    tag,
    icu
      .skeletonOf(pattern)
      .replace(/[abB]/g, '')
      .replace(/[hHkK]/g, hour),
    hour,
  );
}

/** The options that a pattern amounts to. */
function fieldsIn(pattern) {
  const runs = lettersOf(pattern)
    .replace(/[hHkK]/g, 'j')
    .replaceAll('L', 'M')
    .replaceAll('c', 'E');
  const found = runs.match(/([a-z])\1*/gi).map((run) => run.replace(/^([EG])\1?$/, '$1$1$1'));
  const valueOf = (values) => Object.keys(values).find((value) => found.includes(values[value]));
  const fields = Object.fromEntries(
    Object.entries(FIELDS).map(([name, values]) => [name, valueOf(values)]),
  );
  fields.fractionalSecondDigits &&= Number(fields.fractionalSecondDigits);
  return fields;
}

/** ICU's name for a zone. One that `TZ` spells out is known only by its offset. */
function zoneId(zone, time) {
  if (zone.name) return zone.name;
  const { offset } = zone.at(Math.floor(time / 1000));
  return `GMT${offset < 0 ? '-' : '+'}${new Date(1000 * Math.abs(offset)).toISOString().slice(11, 19)}`;
}

function timeOf(when) {
  const time = when === undefined ? Date.now() : Math.trunc(+when);
  if (!(Math.abs(time) <= 8.64e15)) throw new RangeError('Invalid time value');
  return time;
}

// V8 keeps the narrow space of the locales' data out of whole strings.
const plain = (text) => text.replaceAll('\u202f', ' ');

class DateTimeFormat {
  #choice;
  #settings;
  #zone;
  #pattern;
  #handle;
  #format = (when) => plain(this.#write(timeOf(when), false));

  constructor(locales = undefined, given = undefined, wants = undefined) {
    const options = new Options('DateTimeFormat', given);
    const { hour12, timeZone } = options.given;
    options.choice('hourCycle', Object.keys(HOURS).join(' '));
    const { full, keywords } = (this.#choice = chooseLocale(locales, options, ['ca', 'hc', 'nu']));
    const hourCycle = hourCycleOf(full, hour12, keywords.hc);
    const fields = {};
    for (const name in FIELDS) {
      if (options.given[name] !== undefined)
        fields[name] = options.choice(name, Object.keys(FIELDS[name]).join(' '));
    }
    const [dateStyle, timeStyle] = [
      options.choice('dateStyle', STYLES),
      options.choice('timeStyle', STYLES),
    ];
    if (dateStyle || timeStyle) {
      const [clash] = Object.keys(fields);
      if (clash)
        throw new TypeError(
          `Can't set option ${clash} when ${dateStyle ? 'dateStyle' : 'timeStyle'} is used`,
        );
      if (wants === WANTS.date && timeStyle) throw new TypeError('Invalid option : timeStyle');
      if (wants === WANTS.time && dateStyle) throw new TypeError('Invalid option : dateStyle');
      this.#pattern = styledPattern(full, { dateStyle, timeStyle }, HOURS[hourCycle]);
    } else {
      addUsualFields(fields, wants);
      const skeleton = Object.keys(fields)
        .map((name) => FIELDS[name][fields[name]])
        .join('');
      this.#pattern = bestPattern(
        full,
        skeleton.replaceAll('j', HOURS[hourCycle]),
        HOURS[hourCycle],
      );
    }
    this.#settings = {
      dateStyle,
      timeStyle,
      hourCycle: fields.hour || timeStyle ? hourCycle : undefined,
    };
    this.#zone = timeZone === undefined ? local.zone : zoneNamed(timeZone);
    if (this.#zone.name) this.#handle = openDates(full, this.#zone.name, this.#pattern);
  }

  #write(time, hasFields) {
    const handle =
      this.#handle ?? openDates(this.#choice.full, zoneId(this.#zone, time), this.#pattern);
    return icu.formatDate(handle, time, hasFields);
  }

  get format() {
    return this.#format;
  }

  formatToParts(when) {
    return partsOf(this.#write(timeOf(when), true), (field) => TYPES[field]);
  }

  /** If both ends look alike, the one date in the usual form. */
  #range(start, end) {
    if (start === undefined || end === undefined) throw new TypeError('Invalid time value');
    const zone = zoneId(this.#zone, timeOf(start));
    const handle = openRanges(this.#choice.full, zone, icu.skeletonOf(this.#pattern));
    const range = icu.formatDateRange(handle, timeOf(start), timeOf(end));
    return partsOf(range, (field) => TYPES[field]).some((part) => part.source) ? range : undefined;
  }

  formatRange(start, end) {
    return this.#range(start, end)?.[0] ?? this.#format(start);
  }

  formatRangeToParts(start, end) {
    const range = this.#range(start, end);
    if (range) return partsOf(range, (field) => TYPES[field]);
    return this.formatToParts(start).map((part) => ({ ...part, source: 'shared' }));
  }

  resolvedOptions() {
    const { locale, full, keywords } = this.#choice;
    const { hourCycle, dateStyle, timeStyle } = this.#settings;
    const { name } = this.#zone;
    return defined({
      ...{
        locale,
        calendar: keywords.ca ?? calendarOf(full),
        numberingSystem: numberingSystemOf(full),
      },
      timeZone: name === 'UTC' ? name : name && icu.canonicalZone(name),
      ...{ hourCycle, hour12: hourCycle && hourCycle < 'h2' },
      ...(dateStyle || timeStyle ? { dateStyle, timeStyle } : fieldsIn(this.#pattern)),
    });
  }
}

/** For the end of a Date's string. */
function zoneComment(time) {
  if (local.zone.name === 'UTC') return 'Coordinated Universal Time';
  return icu.formatDate(openDates('en-US', zoneId(local.zone, time), 'zzzz'), time, false);
}

return { DateTimeFormat, WANTS, patternsOf, zoneComment };
