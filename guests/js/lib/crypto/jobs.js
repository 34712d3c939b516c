// node's jobs, which it may run on another thread. Here each is done at once.

const loop = load('loop');

const SYNC = 1;

/** A class of jobs. As in node, an error with a code for a bad argument comes from the constructor. */
const job = (compute) =>
  class Job {
    #mode;
    #outcome;

    constructor(mode, ...values) {
      this.#mode = mode;
      try {
        this.#outcome = [undefined, compute(...values)];
      } catch (error) {
        if (error.code?.startsWith('ERR_CRYPTO_INVALID')) throw error;
        this.#outcome = [error];
      }
    }

    run() {
      if (this.#mode === SYNC) return this.#outcome;
      loop.soon(() => this.ondone(...this.#outcome));
      return undefined;
    }
  };

return { job };
