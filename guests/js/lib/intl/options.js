// Reads the arguments that all of Intl shares. What en-US alone cannot answer is refused.

const { tag, unsupported } = load('basics');
const { local } = load('intl/local');

const isEnglish = (name) => /^(en(-US)?|default)$/i.test(name);
const listOf = (locales) => (locales === undefined ? [] : [locales].flat().map(String));

/** The locale in use: only the first that is asked for counts, since node would have it. */
function localeOf(locales) {
  const [asked = 'default'] = listOf(locales);
  const name = asked === 'default' ? local.locale : asked;
  if (isEnglish(name)) return name.length === 2 ? 'en' : 'en-US';
  const source = name === asked ? '' : ', from LANG or LC_ALL';
  throw unsupported(`A locale other than 'en-US' ('${name}'${source})`, RangeError);
}

class Options {
  constructor(owner, given) {
    this.owner = owner;
    this.given = given ?? {};
  }

  /** One of the words of `allowed`. */
  choice(name, allowed, usual) {
    const value = this.given[name];
    if (value === undefined) return usual;
    if (allowed.split(' ').includes(`${value}`)) return `${value}`;
    throw new RangeError(`Value ${value} out of range for ${this.owner} options property ${name}`);
  }

  integer(name, lowest, highest, usual) {
    const value = this.given[name];
    if (value === undefined) return usual;
    if (value >= lowest && value <= highest) return Math.floor(value);
    throw new RangeError(`${name} value is out of range.`);
  }

  /** Refuses an option unless it is absent or has the one value that is built. */
  only(name, built) {
    const value = this.given[name];
    if (value === undefined || value === built) return built;
    throw unsupported(`${this.owner} with ${name}: '${value}'`, RangeError);
  }
}

/** The class as Intl has it: also callable without `new`. */
function published(type) {
  tag(type, `Intl.${type.name}`);
  type.supportedLocalesOf = (locales) => listOf(locales).filter(isEnglish);
  return new Proxy(type, { apply: (Type, _, values) => new Type(...values) });
}

const part = (type, value) => ({ type, value });
const joined = (parts) => parts.reduce((text, { value }) => text + value, '');
const defined = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value !== undefined));

return { Options, defined, joined, localeOf, part, published };
