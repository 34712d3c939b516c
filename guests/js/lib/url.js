// URL and node:url.

const { coded, showAs, tag } = load('basics');
const { parseHost } = load('hostname');
const { URLSearchParams, attach, percentEncode, querystring } = load('query');

const PORTS = {
  __proto__: null,
  ftp: '21',
  file: '',
  http: '80',
  https: '443',
  ws: '80',
  wss: '443',
};
const UNSAFE = {
  opaque: /[^ -~]+/g,
  fragment: /(?:[^!-~]|["<>`])+/g,
  query: /(?:[^!-~]|["#<>])+/g,
  specialQuery: /(?:[^!-~]|["#<>'])+/g,
  path: /(?:[^!-~]|["#<>?`{}])+/g,
  user: /(?:[^!-~]|["#<>?`{}/:;=@[\\\]^|])+/g,
};

// A record has scheme, username, password, host (null if there is none), port, path (segments, or
// a string if it is opaque), and query and fragment (null if absent).

const isSpecial = (record) => record.scheme in PORTS;
const isOpaque = (record) => typeof record.path === 'string';
const cleaned = (text) => `${text}`.toWellFormed().replace(/[\t\n\r]/g, '');
const withSlashes = (record, text) => (isSpecial(record) ? text.replaceAll('\\', '/') : text);
const encodeQuery = (record, text) =>
  percentEncode(text, isSpecial(record) ? UNSAFE.specialQuery : UNSAFE.query);

/** The text before the first `mark`, and the text after it or null. */
function divide(text, mark) {
  const at = text.indexOf(mark);
  return at < 0 ? [text, null] : [text.slice(0, at), text.slice(at + 1)];
}

function walk(start, text) {
  const path = [...start];
  text.split('/').forEach((segment, i, all) => {
    const dots = /^(\.|%2e){1,2}$/i.test(segment) ? segment.replace(/%2e/gi, '.') : '';
    if (dots === '..') path.pop();
    if (!dots) path.push(percentEncode(segment, UNSAFE.path));
    else if (i === all.length - 1) path.push('');
  });
  return path;
}

function setPort(record, digits) {
  if (!/^\d*$/.test(digits) || digits > 65535) return false;
  const port = digits && `${Number(digits)}`;
  record.port = port === PORTS[record.scheme] ? '' : port;
  return true;
}

function setHost(record, text) {
  const [, name, port] = text.match(/^(\[.*\]|[^:]*)(?::(.*))?$/s);
  const mayBeEmpty = record.scheme === 'file' || !isSpecial(record);
  const host =
    name === '' && mayBeEmpty && port === undefined
      ? ''
      : name
        ? parseHost(name, isSpecial(record))
        : undefined;
  if (host === undefined || (record.scheme === 'file' && port !== undefined)) return false;
  record.host = record.scheme === 'file' && host === 'localhost' ? '' : host;
  return !port || setPort(record, port);
}

/** Parses what follows "//". */
function setAuthorityAndPath(record, text) {
  const [authority, path] = divide(text, '/');
  const at = record.scheme === 'file' ? -1 : authority.lastIndexOf('@');
  if (at >= 0) {
    const parts = divide(authority.slice(0, at), ':');
    [record.username, record.password] = parts.map((part) =>
      percentEncode(part ?? '', UNSAFE.user),
    );
  }
  record.path = path === null && !isSpecial(record) ? [] : walk([], path ?? '');
  return setHost(record, authority.slice(at + 1)) && (at < 0 || record.host !== '');
}

function parse(input, base) {
  const [beforeFragment, fragment] = divide(
    cleaned(input).replace(/^[\0- ]+|(?<![\0- ])[\0- ]+$/g, ''),
    '#',
  );
  const [beforeQuery, query] = divide(beforeFragment, '?');
  const [, given, afterScheme] = beforeQuery.match(/^(?:([a-z][a-z\d+.-]*):)?(.*)$/is);
  const scheme = given?.toLowerCase() ?? base?.scheme;
  if (scheme === undefined) return undefined;

  let record = { scheme, username: '', password: '', host: null, port: '', path: [], query: null };
  const rest = withSlashes(record, afterScheme);
  const isRelative = !given || (isSpecial(record) && scheme === base?.scheme);
  const isWeb = isSpecial(record) && scheme !== 'file';
  if (isRelative && isOpaque(base)) {
    if (beforeFragment || fragment === null) return undefined;
    record = { ...base };
  } else if (rest.startsWith('//') || (isWeb && !isRelative)) {
    if (!setAuthorityAndPath(record, isWeb ? rest.replace(/^\/+/, '') : rest.slice(2)))
      return undefined;
  } else if (isRelative) {
    record = { ...base, query: rest ? null : base.query };
    if (rest)
      record.path = rest[0] === '/' ? walk([], rest.slice(1)) : walk(base.path.slice(0, -1), rest);
  } else if (scheme === 'file' || rest[0] === '/') {
    record.host = scheme === 'file' ? '' : null;
    record.path = walk([], rest.replace(/^\//, ''));
  } else {
    record.path = percentEncode(rest, UNSAFE.opaque);
  }
  if (query !== null) record.query = encodeQuery(record, query);
  record.fragment = fragment && percentEncode(fragment, UNSAFE.fragment);
  return record;
}

function parseWithBase(input, base) {
  if (base === undefined) return parse(input);
  const record = parse(base);
  return record && parse(input, record);
}

function parseOrThrow(input, base) {
  const record = parseWithBase(input, base);
  if (record) return record;
  const details =
    base === undefined ? { input: `${input}` } : { input: `${input}`, base: `${base}` };
  throw Object.assign(coded(TypeError, 'ERR_INVALID_URL', 'Invalid URL'), details);
}

class URL {
  #record;
  #params;

  constructor(input, base = undefined) {
    this.#record = parseOrThrow(input, base);
  }

  static canParse(input, base = undefined) {
    return parseWithBase(input, base) !== undefined;
  }

  static parse(input, base = undefined) {
    return URL.canParse(input, base) ? new URL(input, base) : null;
  }

  get #takesUser() {
    return Boolean(this.#record.host) && this.#record.scheme !== 'file';
  }

  #linkParams() {
    if (!this.#params) return;
    attach(this.#params, this.#record.query ?? '', (query) => (this.#record.query = query || null));
  }

  get href() {
    const { scheme, username, password, host, query, fragment } = this.#record;
    const user = username || password ? `${username}${password && `:${password}`}@` : '';
    const authority =
      host !== null ? `//${user}${this.host}` : this.pathname.startsWith('//') ? '/.' : '';
    const end = (query === null ? '' : `?${query}`) + (fragment === null ? '' : `#${fragment}`);
    return `${scheme}:${authority}${this.pathname}${end}`;
  }

  set href(value) {
    this.#record = parseOrThrow(value);
    this.#linkParams();
  }

  get origin() {
    const { scheme } = this.#record;
    if (scheme === 'blob' && /^https?:/.test(this.pathname))
      return URL.parse(this.pathname)?.origin ?? 'null';
    return PORTS[scheme] ? `${scheme}://${this.host}` : 'null';
  }

  get protocol() {
    return `${this.#record.scheme}:`;
  }

  set protocol(value) {
    const scheme = cleaned(value)
      .match(/^([a-z][a-z\d+.-]*)(:|$)/i)?.[1]
      .toLowerCase();
    if (!scheme || scheme in PORTS !== isSpecial(this.#record)) return;
    this.#record.scheme = scheme;
    setPort(this.#record, this.#record.port);
  }

  get username() {
    return this.#record.username;
  }

  set username(value) {
    if (this.#takesUser) this.#record.username = percentEncode(`${value}`, UNSAFE.user);
  }

  get password() {
    return this.#record.password;
  }

  set password(value) {
    if (this.#takesUser) this.#record.password = percentEncode(`${value}`, UNSAFE.user);
  }

  get host() {
    return this.hostname + (this.port && `:${this.port}`);
  }

  set host(value) {
    if (isOpaque(this.#record)) return;
    setHost(this.#record, withSlashes(this.#record, cleaned(value)).split(/[/?#]/, 1)[0]);
  }

  get hostname() {
    return this.#record.host ?? '';
  }

  set hostname(value) {
    if (!/:[^\]]*$/.test(value)) this.host = value;
  }

  get port() {
    return this.#record.port;
  }

  set port(value) {
    const digits = cleaned(value).match(/^\d+|^$/)?.[0];
    if (this.#takesUser && digits !== undefined) setPort(this.#record, digits);
  }

  get pathname() {
    const { path } = this.#record;
    return isOpaque(this.#record) ? path : path.map((segment) => `/${segment}`).join('');
  }

  set pathname(value) {
    if (isOpaque(this.#record)) return;
    this.#record.path = walk([], withSlashes(this.#record, cleaned(value)).replace(/^\//, ''));
  }

  get search() {
    return this.#record.query ? `?${this.#record.query}` : '';
  }

  set search(value) {
    const text = cleaned(value);
    this.#record.query = text ? encodeQuery(this.#record, text.replace(/^\?/, '')) : null;
    this.#linkParams();
  }

  get searchParams() {
    if (!this.#params) {
      this.#params = new URLSearchParams();
      this.#linkParams();
    }
    return this.#params;
  }

  get hash() {
    return this.#record.fragment ? `#${this.#record.fragment}` : '';
  }

  set hash(value) {
    const text = cleaned(value);
    this.#record.fragment = text ? percentEncode(text.replace(/^#/, ''), UNSAFE.fragment) : null;
  }

  toString() {
    return this.href;
  }

  toJSON() {
    return this.href;
  }
}
tag(URL);
showAs(
  URL,
  'href origin protocol username password host hostname port pathname search searchParams hash'.split(
    ' ',
  ),
);

function fileURLToPath(url) {
  const { protocol, pathname } = new URL(url);
  if (protocol === 'file:') return decodeURIComponent(pathname);
  throw coded(TypeError, 'ERR_INVALID_URL_SCHEME', 'The URL must be of scheme file');
}

function pathToFileURL(path) {
  const full = load('path').resolve(path) + (/.\/$/.test(path) ? '/' : '');
  return new URL(`file://${percentEncode(full, /[%\\\t\n\r?#]/g)}`);
}

class Url {}

/** The older interface, which also takes relative URLs. */
function parseLoosely(text, parsesQuery) {
  const url = URL.parse(text);
  const [beforeHash, hash] = divide(url?.href ?? text.trim(), '#');
  const [start, query] = divide(beforeHash, '?');
  const search = query === null ? null : `?${query}`;
  const pathname = (url?.pathname ?? start) || null;
  const auth =
    url?.username && decodeURIComponent(url.username + (url.password && `:${url.password}`));
  return Object.assign(new Url(), {
    protocol: url?.protocol ?? null,
    slashes: url?.href.startsWith(`${url.protocol}//`) || null,
    auth: auth || null,
    host: url?.host ?? null,
    port: url?.port || null,
    hostname: url?.hostname ?? null,
    hash: hash === null ? null : `#${hash}`,
    search,
    query: parsesQuery ? querystring.parse(query) : query,
    pathname,
    path: (pathname ?? '') + (search ?? '') || null,
    href: url?.href ?? text.trim(),
  });
}

function format(url) {
  if (typeof url === 'string' || url instanceof URL) return `${url}`;
  const prefixed = (mark, text) => (text && text[0] !== mark ? mark + text : (text ?? ''));
  const scheme = url.protocol?.replace(/:?$/, ':') ?? '';
  const host = url.host ?? (url.hostname ?? '') + (url.port ? `:${url.port}` : '');
  const authority = host && `//${url.auth ? `${url.auth}@` : ''}${host}`;
  const search =
    url.search ?? (typeof url.query === 'object' ? querystring.stringify(url.query) : '');
  const path = host ? prefixed('/', url.pathname) : (url.pathname ?? '');
  return scheme + authority + path + prefixed('?', search) + prefixed('#', url.hash);
}

return {
  URL,
  URLSearchParams,
  domainToASCII: (domain) => parseHost(`${domain}`, true) ?? '',
  fileURLToPath,
  format,
  parse: parseLoosely,
  pathToFileURL,
  resolve: (from, to) =>
    new URL(to, new URL(from, 'relative:///')).href.replace(/^relative:\/\//, ''),
};
