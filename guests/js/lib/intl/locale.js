// Language tags: Intl.Locale, and the choice of a locale for the other classes.

const { unsupported } = load('basics');
const { local } = load('intl/local');
const { Options, remembered } = load('intl/options');
const { icu } = native;

const TAG =
  /^([a-z]{2,3}|[a-z]{5,8})(?:-([a-z]{4}))?(?:-([a-z]{2}|\d{3}))?((?:-(?:\w{5,8}|\d\w{3}))*)((?:-[^x_\W](?:-\w{2,8})+)*(?:-x(?:-\w{1,8})+)?)$/i;

const locales = new Set(icu.allLocales().map((id) => id.replaceAll('_', '-')));
const calendarName = (id) => ({ gregorian: 'gregory', 'ethiopic-amete-alem': 'ethioaa' })[id] ?? id;
const CALENDARS = icu.calendars('en').map(calendarName);
const NUMBERING_SYSTEMS = icu.numberingSystems();

/** The option that each key of a tag's `-u-` stands for, and which values it may have. */
const KEYS = {
  ca: ['calendar', CALENDARS],
  co: [
    'collation',
    'compat dict emoji eor phonebk phonetic pinyin stroke trad unihan zhuyin'.split(' '),
  ],
  hc: ['hourCycle', ['h11', 'h12', 'h23', 'h24']],
  kf: ['caseFirst', ['upper', 'lower', 'false']],
  kn: ['numeric', ['true', 'false']],
  nu: ['numberingSystem', NUMBERING_SYSTEMS],
};

const canonical = remembered((tag) => {
  if (tag.includes('_') || tag.length > 200 || !TAG.test(tag))
    throw new RangeError('Incorrect locale information provided');
  return icu.canonicalTag(tag);
});

function getCanonicalLocales(given) {
  if (given === undefined) return [];
  if (given === null) throw new TypeError('Cannot convert undefined or null to object');
  const tags = typeof given === 'string' || given instanceof Locale ? [given] : Array.from(given);
  return [...new Set(tags.map((tag) => canonical(`${tag}`)))];
}

function parse(tag) {
  const [, language, script, region, variants, extensions] = TAG.exec(tag);
  const pairs = /-u((?:-\w\w+)+)/.exec(extensions)?.[1].matchAll(/-(\w\w)\b((?:-\w{3,})*)/g) ?? [];
  const keywords = Object.fromEntries(
    Array.from(pairs, ([, key, value]) => [key, value.slice(1) || 'true']),
  );
  return { language, script, region, variants, keywords };
}

const baseName = ({ language, script, region, variants = '' }) =>
  [language, script, region].filter(Boolean).join('-') + variants;

function tagWith(base, keywords) {
  const pairs = Object.entries(keywords).filter(([, value]) => value !== undefined);
  return pairs.length ? canonical(`${base}-u-${pairs.flat().join('-')}`) : base;
}

/** The longest start of a tag that node has a locale for. */
const match = remembered((tag) => {
  const { language, script, region, keywords } = parse(tag);
  const starts = [{ language, script, region }, { language, script }, { language }];
  return { base: starts.map(baseName).find((name) => locales.has(name)), language, keywords };
});

const isHere = remembered((language) =>
  load('fs')
    .readdirSync('/opt/js/icu')
    .some((folder) => load('fs').existsSync(`/opt/js/icu/${folder}/${language}.res`)),
);

/**
 * `locale` is the tag to report, and `full` the one to give to ICU. `keywords` has the values of
 * `keys`, from the options or else from the tag.
 */
function chooseLocale(given, { given: options }, keys = []) {
  const asked = getCanonicalLocales(given)
    .map(match)
    .find(({ base }) => base);
  const usual = () => match(canonical(TAG.test(local.locale) ? local.locale : 'en-US'));
  const { base = 'en-US', language, keywords: tagged } = asked ?? usual();
  if (base !== 'en-US' && !isHere(language)) {
    throw unsupported(`The locale '${base}'${asked ? '' : ', from LANG or LC_ALL,'}`, RangeError);
  }
  const [keywords, kept] = [{}, {}];
  for (const key of keys) {
    const [name, allowed] = KEYS[key];
    const option =
      key === 'kn' && options[name] !== undefined ? Boolean(options[name]) : options[name];
    keywords[key] = [`${option}`, tagged[key]].find((value) => allowed.includes(value));
    if (keywords[key] === tagged[key]) kept[key] = tagged[key];
  }
  return { base, keywords, locale: tagWith(base, kept), full: tagWith(base, keywords) };
}

const supportedLocalesOf = (given) =>
  getCanonicalLocales(given).filter((tag) => match(tag).base && isHere(match(tag).language));

class Locale {
  #tag;

  constructor(tag, given = undefined) {
    if (typeof tag !== 'string' && Object(tag) !== tag) {
      throw new TypeError(
        'First argument to Intl.Locale constructor must be a string or Intl.Locale object',
      );
    }
    const options = new Options('Locale', given).given;
    const parts = parse((this.#tag = canonical(`${tag}`)));
    if (given === undefined) return;
    for (const name of ['language', 'script', 'region']) parts[name] = options[name] ?? parts[name];
    for (const [key, [name]] of Object.entries(KEYS))
      parts.keywords[key] = options[name] ?? parts.keywords[key];
    this.#tag = tagWith(canonical(baseName(parts)), parts.keywords);
  }

  static {
    const getters = { baseName, numeric: ({ keywords }) => keywords.kn === 'true' };
    for (const name of ['language', 'script', 'region']) getters[name] = (parts) => parts[name];
    for (const [key, [name]] of Object.entries(KEYS))
      getters[name] ??= ({ keywords }) => keywords[key];
    for (const [name, read] of Object.entries(getters)) {
      Object.defineProperty(this.prototype, name, {
        configurable: true,
        get() {
          return read(parse(this.#tag));
        },
      });
    }
  }

  maximize() {
    return new Locale(icu.likelyTag(this.#tag, true));
  }

  minimize() {
    return new Locale(icu.likelyTag(this.#tag, false));
  }

  toString() {
    return this.#tag;
  }
}

const numberingSystemOf = remembered(icu.numberingSystem);

return {
  KEYS,
  Locale,
  calendarName,
  chooseLocale,
  getCanonicalLocales,
  numberingSystemOf,
  supportedLocalesOf,
  tagWith,
};
