// Parses URLs with whatwg-url, and tells node's URL where their parts lie.

const { coded } = load('basics');
const { requirePackage } = load('node');

const OMITTED = 2 ** 32 - 1;
const SCHEMES = ['http', '', 'https', 'ws', 'ftp', 'wss', 'file'];
const SETTERS = 'protocol host hostname port username password pathname search hash href'.split(' ');

/** tr46's tables are large, and most names are ASCII that it would only put in lower case. */
const tr46 = () => requirePackage('tr46', { 'punycode/': () => load('punycode') });
const isPlain = (domain) => /^[\0-\x7f]*$/.test(domain) && !/xn--/i.test(domain);
const idna = {
  toASCII: (domain, options) => (isPlain(domain) ? domain.toLowerCase() : tr46().toASCII(domain, options)),
  toUnicode: (domain) => (isPlain(domain) ? domain : tr46().toUnicode(domain).domain),
};

const GIVEN = {
  tr46: () => idna,
  './URLSearchParams': () => ({ createImpl: () => ({}) }),
  './encoding': () => ({ utf8Encode: native.encodeUtf8, utf8DecodeWithoutBOM: native.decodeUtf8 }),
};
const Parsed = requirePackage('whatwg-url/lib/URL-impl', GIVEN).implementation;

function parsed(input, base) {
  return Parsed.parse(undefined, input.toWellFormed(), base?.toWellFormed());
}

// whatwg-url takes a character at a time, so the common kinds of URL have a short way.
const PLAIN_FILE = /^file:\/\/(?:\/(?!\.\.?(?:[/?#]|$))[\w.~@+,=:-]*)+(?:\?[\w.~@+,=:&%/-]*)?$/;
const WEB = /^(https?:\/\/(?:(?:[a-z\d-]+\.)*[a-z][a-z\d-]*|127\.0\.0\.1)(?::(?!80\b|443\b)[1-9]\d{0,3})?)(\/[^?#]*)?(\?[^#]*)?(#.*)?$/;
const UNUSUAL = /[\0-\x1f\\^|`{}']|%2[eE]|xn--| $/;

function withoutDots(path) {
  const kept = [];
  const segments = path.split('/').slice(1);
  for (const segment of segments) {
    if (segment === '..') kept.pop();
    else if (segment !== '.') kept.push(segment);
  }
  if (/^\.\.?$/.test(segments.at(-1))) kept.push('');
  return `/${kept.join('/')}`;
}

/** The normal form of a common web address, or undefined. */
function tidied(input) {
  const parts = UNUSUAL.test(input) ? null : WEB.exec(input);
  if (!parts) return undefined;
  const [, origin, path = '/', search = '', hash = ''] = parts;
  const href = origin + (path.includes('/.') ? withoutDots(path) : path) + search + hash;
  return href.replace(/[ "<>]|[^\0-~]+/g, (text) => encodeURIComponent(text.toWellFormed()));
}

function resolved(input, base) {
  if (base === undefined) return tidied(input) ?? (PLAIN_FILE.test(input) ? input : undefined);
  const [, origin, path, search = ''] = WEB.exec(tidied(base)) ?? [];
  if (!origin || /^(?:[^/?#]*:|\/\/| )/.test(input)) return origin && tidied(input);
  const kept = { '/': '', '?': path, '#': path + search }[input[0] ?? '#'];
  return tidied(origin + (kept ?? path.slice(0, path.lastIndexOf('/') + 1)) + input);
}

const PARTS = /^([^:]*:)(?:\/\/(?:([^:@/]*)(:[^@/]*)?@)?(\[.*?\]|[^:/?#]*)(?::(\d+))?|(\/\.(?=\/\/)))?([^?#]*)(\?[^#]*)?(#.*)?$/s;

const urlComponents = new Array(9).fill(0);

/** Sets the offsets as ada does, where a host starts with the "@" of any credentials. */
function located(href) {
  const [, protocol, user, password = '', host, port, dot = '', path, search, hash] = PARTS.exec(href);
  const userEnd = protocol.length + (host === undefined ? 0 : 2) + (user?.length ?? 0);
  const hostStart = userEnd + password.length;
  const hostEnd = hostStart + (user === undefined ? 0 : 1) + (host?.length ?? 0);
  const pathStart = hostEnd + (port ? port.length + 1 : 0) + dot.length;
  const scheme = SCHEMES.indexOf(protocol.slice(0, -1));
  urlComponents[0] = protocol.length;
  urlComponents[1] = userEnd;
  urlComponents[2] = hostStart;
  urlComponents[3] = hostEnd;
  urlComponents[4] = port ? Number(port) : OMITTED;
  urlComponents[5] = pathStart;
  urlComponents[6] = search === undefined ? OMITTED : pathStart + path.length;
  urlComponents[7] = hash === undefined ? OMITTED : href.length - hash.length;
  urlComponents[8] = scheme < 0 ? 1 : scheme;
  return href;
}

function parse(input, base, raises) {
  const href = resolved(input, base) ?? parsed(input, base)?.href;
  if (href) return located(href);
  if (!raises) return undefined;
  const error = coded(TypeError, 'ERR_INVALID_URL', 'Invalid URL');
  throw Object.assign(error, { input }, base !== undefined && { base });
}

function update(href, action, value) {
  if (SETTERS[action] === 'href') return parse(value);
  const [, origin, path, , hash = ''] = (SETTERS[action] === 'search' && WEB.exec(href)) || [];
  if (origin && !value.includes('#')) {
    const changed = tidied(origin + path + (value && value.replace(/^\??/, '?')) + hash);
    if (changed) return located(changed);
  }
  const url = parsed(href);
  url[SETTERS[action]] = value.toWellFormed();
  return located(url.href);
}

function format(href, hasHash, isUnicode, hasSearch, hasAuth) {
  const url = parsed(href);
  if (!hasHash) url.hash = '';
  if (!hasSearch) url.search = '';
  if (!hasAuth) url.username = url.password = '';
  return isUnicode ? url.href.replace(url.hostname, idna.toUnicode) : url.href;
}

const domainToASCII = (domain) => (domain && parsed(`ws://${domain}`)?.hostname) || '';

return {
  ...{ domainToASCII, format, idna, parse, update, urlComponents },
  canParse: (input, base) => Boolean(resolved(input, base) ?? parsed(input, base)),
  domainToUnicode: (domain) => idna.toUnicode(domainToASCII(domain)),
  getOrigin: (input) => parsed(input)?.origin,
};
