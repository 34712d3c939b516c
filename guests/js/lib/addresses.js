// Socket addresses, to and from the layout of Linux's.

const [UNIX, INET, INET6] = [1, 2, 10];
const MAX_SIZE = 110;

const isLocalName = (name) => /^(sandbox|(.+\.)?localhost)\.?$/i.test(name);
const isLoopback = (host) => isLocalName(host) || /^(127\.[\d.]+|0\.0\.0\.0|::1?)$/.test(host);

const octetsOf = (text) => text.split('.').map(Number);

function bytesOfIPv6(text) {
  const bytes = (group) => {
    const number = parseInt(group, 16);
    return group.includes('.') ? octetsOf(group) : [number >> 8, number & 255];
  };
  const [head, tail = []] = text
    .split('%')[0]
    .split('::')
    .map((half) => half.split(':').filter(Boolean).flatMap(bytes));
  return [...head, ...new Array(16 - head.length - tail.length).fill(0), ...tail];
}

function pack(host, port) {
  const head = [0, port >> 8, port & 255];
  return host.includes(':')
    ? Uint8Array.of(INET6, ...head, 0, 0, 0, 0, ...bytesOfIPv6(host), 0, 0, 0, 0)
    : Uint8Array.of(INET, ...head, ...octetsOf(host), 0, 0, 0, 0, 0, 0, 0, 0);
}

const packPath = (path) => Uint8Array.of(UNIX, 0, ...native.encodeUtf8(path));

/** The loopback has no addresses of IPv6 but `::`, `::1` and those of IPv4. */
function unpack(bytes) {
  const port = (bytes[2] << 8) | bytes[3];
  if (bytes[0] === INET) return { address: bytes.subarray(4, 8).join('.'), family: 'IPv4', port };
  const address = bytes[19] ? `::ffff:${bytes.subarray(20, 24).join('.')}` : `::${bytes[23] || ''}`;
  return { address, family: 'IPv6', port };
}

/** Puts a socket's own address or its peer's into `out`. Returns a negative errno, or 0. */
function describe(fd, ofPeer, out) {
  const bytes = new Uint8Array(MAX_SIZE);
  const result = native.socketName(fd, ofPeer, bytes);
  if (result >= 0) Object.assign(out, unpack(bytes));
  return Math.min(result, 0);
}

return { MAX_SIZE, describe, isLocalName, isLoopback, pack, packPath, unpack };
