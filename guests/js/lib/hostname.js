// The host of a URL, as the URL standard parses and writes it. Undefined stands for failure.

const { percentDecode, percentEncode } = load('query');

/** RFC 3492. */
function punycode(label) {
  const points = Array.from(label, (character) => character.codePointAt(0));
  const digit = (value) => 'abcdefghijklmnopqrstuvwxyz0123456789'[value];
  const basic = label.replace(/[^\0-\x7f]/g, '');
  let output = basic && `${basic}-`;
  let [done, current, delta, bias] = [basic.length, 128, 0, 72];
  for (const next of [...new Set(points)].filter((point) => point >= 128).sort((a, b) => a - b)) {
    delta += (next - current) * (done + 1);
    for (const point of points) {
      if (point < next) delta++;
      if (point !== next) continue;
      let rest = delta;
      for (let k = 36; ; k += 36) {
        const threshold = Math.min(Math.max(k - bias, 1), 26);
        if (rest < threshold) break;
        output += digit(threshold + ((rest - threshold) % (36 - threshold)));
        rest = Math.floor((rest - threshold) / (36 - threshold));
      }
      output += digit(rest);
      delta = Math.floor(delta / (done === basic.length ? 700 : 2));
      delta += Math.floor(delta / ++done);
      for (bias = 0; delta > 455; bias += 36) delta = Math.floor(delta / 35);
      bias += Math.floor((36 * delta) / (delta + 38));
      delta = 0;
    }
    delta++;
    current = next + 1;
  }
  return `xn--${output}`;
}

function ipv4Number(part) {
  if (/^0x[0-9a-f]*$/.test(part)) return parseInt(`0${part.slice(2)}`, 16);
  if (/^0[0-7]*$/.test(part)) return parseInt(part, 8);
  return /^[1-9]\d*$/.test(part) ? Number(part) : NaN;
}

function ipv4(parts) {
  const numbers = parts.map(ipv4Number);
  const last = numbers.pop();
  if (parts.length > 4 || !numbers.every((n) => n < 256) || !(last < 256 ** (5 - parts.length))) {
    return undefined;
  }
  const address = numbers.reduce((sum, n, i) => sum + n * 256 ** (3 - i), last);
  return [24, 16, 8, 0].map((shift) => (address >>> shift) & 255).join('.');
}

function ipv6(text) {
  const spelt = text.replace(/(?<=:)(\d+)\.(\d+)\.(\d+)\.(\d+)$/, (whole, ...bytes) => {
    const [a, b, c, d] = bytes.slice(0, 4).map(Number);
    return (a | b | c | d) > 255
      ? whole
      : `${(a * 256 + b).toString(16)}:${(c * 256 + d).toString(16)}`;
  });
  const halves = spelt.split('::').map((half) => (half ? half.split(':') : []));
  const given = halves.flat();
  const isWhole =
    halves.length === 1 ? given.length === 8 : halves.length === 2 && given.length < 8;
  if (!isWhole || !given.every((group) => /^[0-9a-f]{1,4}$/i.test(group))) return undefined;
  const groups = [...halves[0], ...Array(8 - given.length).fill('0'), ...(halves[1] ?? [])];
  const full = groups.map((group) => parseInt(group, 16).toString(16)).join(':');
  const [longest] = [...full.matchAll(/\b0(?::0)+\b/g)].sort((a, b) => b[0].length - a[0].length);
  if (!longest) return `[${full}]`;
  const [before, after] = [
    full.slice(0, longest.index),
    full.slice(longest.index + longest[0].length),
  ];
  return `[${before || ':'}${after || ':'}]`;
}

const FORBIDDEN = /[\0\t\n\r #/:<>?@[\\\]^|]/;
const NOT_ASCII = /[^\0-\x7f]/;

function parseHost(text, isSpecial) {
  if (text[0] === '[') return text.endsWith(']') ? ipv6(text.slice(1, -1)) : undefined;
  if (!isSpecial) return FORBIDDEN.test(text) ? undefined : percentEncode(text, /[^ -~]+/g);
  const name = percentDecode(text)
    .normalize('NFKC')
    .toLowerCase()
    .replaceAll('\u3002', '.')
    .replace(/[\u00ad\u200b]/g, '');
  if (!name || FORBIDDEN.test(name) || /[\0-\x1f%\x7f\ufffd]/.test(name)) return undefined;
  const labels = name.split('.');
  const parts = labels.length > 1 && !labels.at(-1) ? labels.slice(0, -1) : labels;
  if (/^(\d+|0x[0-9a-f]*)$/.test(parts.at(-1))) return ipv4(parts);
  return labels.map((label) => (NOT_ASCII.test(label) ? punycode(label) : label)).join('.');
}

return { parseHost };
