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

/** A URL that parsing would leave as it is. This spares most of them the slow way. */
const NORMAL =
  /^(?:https?:\/\/(?!.*xn--)(?:[a-z\d-]+\.)*[a-z][a-z\d-]*(?::(?!80\/|443\/)[1-9]\d{0,3})?|file:\/\/)(?:\/(?!\.\.?(?:[/?#]|$))[\w.~@+,=:-]*)+(?:\?[\w.~@+,=:&%/-]*)?(?:#[\w.~/-]*)?$/;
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
  urlComponents.splice(
    0,
    9,
    ...[protocol.length, userEnd, hostStart, hostEnd, port ? Number(port) : OMITTED, pathStart],
    search === undefined ? OMITTED : pathStart + path.length,
    hash === undefined ? OMITTED : href.length - hash.length,
    scheme < 0 ? 1 : scheme,
  );
  return href;
}

function parse(input, base, raises) {
  const href = base === undefined && NORMAL.test(input) ? input : parsed(input, base)?.href;
  if (href) return located(href);
  if (!raises) return undefined;
  const error = coded(TypeError, 'ERR_INVALID_URL', 'Invalid URL');
  throw Object.assign(error, { input }, base !== undefined && { base });
}

function update(href, action, value) {
  if (SETTERS[action] === 'href') return parse(value);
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
  canParse: (input, base) => parsed(input, base) !== null,
  domainToUnicode: (domain) => idna.toUnicode(domainToASCII(domain)),
  getOrigin: (input) => parsed(input)?.origin,
};
