/** @import { Guest, RuntimeOptions } from '../index.js' */
/** @import { Handle } from './addon.js' */
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { newHandle, perform, submit } from './addon.js';
import * as read from './options.js';

const require = createRequire(import.meta.url);

/** The folders of the packs that npm has installed as packages of their own. */
function installedPacks() {
  const packages = Object.keys(require('../package.json').peerDependencies);
  return packages
    .filter((name) => name.startsWith('ortet-'))
    .map((name) => require.resolve.paths(name)?.map((folder) => join(folder, name, 'guest')))
    .flatMap((places) => places?.find((place) => existsSync(place)) ?? []);
}

const readOptions = read.fieldsOf({
  cacheDir: read.hostPath,
  pool: read.whole(0, 2 ** 32 - 2),
  maxLive: read.whole(1),
  guests: read.listOf(read.hostPath),
  pinDir: read.hostPath,
  engine: read.oneOf('native', 'wasmtime'),
});

/** @type {(runtime?: Runtime) => Handle} */
export let handleOfRuntime;
/** @type {Runtime | undefined} */
let shared;

export class Runtime {
  #handle = newHandle(false, 0);

  static {
    handleOfRuntime = (runtime) => {
      if (runtime) return runtime.#handle;
      shared ??= new Runtime();
      return shared.#handle;
    };
  }

  /** @param {RuntimeOptions} [options] */
  constructor(options) {
    const args = { ...readOptions(options, 'options'), installed: installedPacks() };
    perform('newRuntime', args, [undefined, undefined, undefined, this.#handle]);
  }

  /** @returns {Guest[]} */
  get guests() {
    /** @type {string[][]} */
    const rows = perform('guests', undefined, [this.#handle]);
    return rows.map(([name, pack, description, folder, ...libraries]) => {
      return { name, pack, description, folder, libraries };
    });
  }

  /** @param {string} language */
  async prepare(language) {
    await submit('prepare', { language: read.name(language, 'language') }, [this.#handle]);
  }
}

export const readRuntime = read.reader('a Runtime', (given) => given instanceof Runtime);
