// node:readline, for input that is no terminal.

const { EventEmitter } = load('events');
const { TextDecoder } = load('text');

class Interface extends EventEmitter {
  #rest = '';
  #answer;
  #prompt;
  #detach;

  constructor(options, stream) {
    super();
    const {
      input,
      output,
      prompt = '> ',
    } = options.input ? options : { input: options, output: stream };
    Object.assign(this, { input, output });
    this.#prompt = prompt;
    const decoder = new TextDecoder('utf-8', { ignoreBOM: true });
    const listeners = Object.entries({
      data: (data) =>
        this.#feed(typeof data === 'string' ? data : decoder.decode(data, { stream: true })),
      error: (error) => this.emit('error', error),
      end: () => {
        if (this.#rest) this.#feed('\n');
        this.close();
      },
    });
    for (const [name, listener] of listeners) input.on(name, listener);
    this.#detach = () => listeners.forEach(([name, listener]) => input.off(name, listener));
    input.resume();
  }

  #feed(text) {
    // A "\r" at the end waits for the "\n" that may follow it.
    const lines = /[\r\n]/.test(text)
      ? (this.#rest + text).split(/\r?\n|\r(?!$)/)
      : [this.#rest + text];
    this.#rest = lines.pop();
    for (const line of lines) {
      const answer = this.#answer;
      this.#answer = undefined;
      if (answer) answer(line);
      else this.emit('line', line);
    }
  }

  question(query, options, callback = options) {
    this.output?.write(query);
    this.#answer = callback;
  }

  setPrompt(prompt) {
    this.#prompt = prompt;
  }

  getPrompt() {
    return this.#prompt;
  }

  prompt() {
    this.output?.write(this.#prompt);
  }

  pause() {
    this.input.pause();
    return this;
  }

  resume() {
    this.input.resume();
    return this;
  }

  close() {
    if (this.closed) return;
    this.closed = true;
    this.#detach();
    this.pause();
    this.emit('close');
  }

  [Symbol.asyncIterator]() {
    const events = EventEmitter.on(this, 'line', { close: ['close'] });
    return (async function* lines() {
      for await (const [line] of events) yield line;
    })();
  }
}

class PromisingInterface extends Interface {
  question(query) {
    return new Promise((resolve) => super.question(query, resolve));
  }
}

const moduleOf = (Type) => ({
  Interface: Type,
  createInterface: (...values) => new Type(...values),
});
const readline = { ...moduleOf(Interface), promises: moduleOf(PromisingInterface) };

return { readline };
