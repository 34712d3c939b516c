// Finds the fault in text that JSON.parse has refused, and words it as V8 does.

const SPACE = /[ \t\n\r]*/y;
const STRING_PART = /[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}/y;
const HEX = /[0-9a-fA-F]*/y;
const DIGITS = /\d+/y;
const WORDS = { t: 'true', f: 'false', n: 'null' };
const CONTEXT = 10;

class Scanner {
  at = 0;

  constructor(text) {
    this.text = text;
  }

  match(pattern) {
    pattern.lastIndex = this.at;
    if (!pattern.test(this.text)) return false;
    this.at = pattern.lastIndex;
    return true;
  }

  take(characters) {
    const found = this.at < this.text.length && characters.includes(this.text[this.at]);
    if (found) this.at++;
    return found;
  }

  /** Skips space, and then takes `character` if it is next. */
  token(character) {
    return this.match(SPACE) && this.take(character);
  }

  fault(what) {
    return `${what} in JSON at position ${this.at}`;
  }

  unexpected() {
    const { text, at } = this;
    if (at >= text.length) return 'Unexpected end of JSON input';
    if (text[at] === '"') return this.fault('Unexpected string');
    if (/[-\d]/.test(text[at])) return this.fault('Unexpected number');
    if (['undefined', 'NaN', 'Infinity', '[object Object]'].includes(text)) {
      return `"${text}" is not valid JSON`;
    }
    let shown = `"${text}"`;
    if (text.length > 2 * CONTEXT) {
      shown = `"${text.slice(Math.max(0, at - CONTEXT), at + CONTEXT)}"`;
      shown = (at < CONTEXT ? '' : '...') + shown + (at < text.length - CONTEXT ? '...' : '');
    }
    return `Unexpected token '${text[at]}', ${shown} is not valid JSON`;
  }

  // Each of the following returns a message, or undefined if its part is sound.

  restOfString() {
    while (this.match(STRING_PART));
    if (this.take('"')) return undefined;
    if (this.at >= this.text.length) return this.fault('Unterminated string');
    if (!this.take('\\')) return this.fault('Bad control character in string literal');
    if (this.take('u') && this.match(HEX)) return this.fault('Bad Unicode escape');
    return this.at < this.text.length ? this.fault('Bad escaped character') : this.unexpected();
  }

  number() {
    this.take('-');
    if (this.take('0')) {
      if (/\d/.test(this.text[this.at])) return this.unexpected();
    } else if (!this.match(DIGITS)) {
      return this.fault('No number after minus sign');
    }
    if (this.take('.') && !this.match(DIGITS)) return this.fault('Unterminated fractional number');
    if (!this.take('eE')) return undefined;
    this.take('+-');
    return this.match(DIGITS) ? undefined : this.fault('Exponent part is missing a number');
  }

  scalar() {
    const first = this.text[this.at];
    if (this.take('"')) return this.restOfString();
    if (/^[-\d]/.test(first)) return this.number();
    const isWord = WORDS[first] && [...WORDS[first]].every((letter) => this.take(letter));
    return isWord ? undefined : this.unexpected();
  }

  key(isFirst) {
    if (!this.token('"')) {
      return this.fault(
        isFirst ? "Expected property name or '}'" : 'Expected double-quoted property name',
      );
    }
    const fault = this.restOfString();
    if (fault || this.token(':')) return fault;
    return isFirst ? this.fault("Expected ':' after property name") : this.unexpected();
  }

  document() {
    const closers = [];
    for (let fault; ;) {
      if (this.token('{')) {
        if (!this.token('}')) {
          closers.push('}');
          if ((fault = this.key(true))) return fault;
          continue;
        }
      } else if (this.token('[')) {
        if (!this.token(']')) {
          closers.push(']');
          continue;
        }
      } else if ((fault = this.scalar())) {
        return fault;
      }
      while (closers.length && this.token(closers.at(-1))) closers.pop();
      const closer = closers.at(-1);
      if (!closer) {
        this.match(SPACE);
        return `Unexpected non-whitespace character after JSON at position ${this.at}`;
      }
      if (!this.token(',')) {
        const part = closer === '}' ? 'property value' : 'array element';
        return this.fault(`Expected ',' or '${closer}' after ${part}`);
      }
      if (closer === '}' && (fault = this.key(false))) return fault;
    }
  }
}

hooks.jsonMessage = (text) => new Scanner(`${text}`).document();
