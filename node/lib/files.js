/** @import * as api from '../index.js' */
/** @import { Handle } from './addon.js' */
import { submit } from './addon.js';
import { FileError } from './errors.js';
import * as read from './options.js';

/** @type {Record<number, api.FileStat['kind']>} */
const KINDS = { 1: 'file', 2: 'folder', 3: 'device' };

const readRemoving = read.fieldsOf({ recursive: read.flag });
const readDiffing = read.fieldsOf({ ignored: read.flag });
const readApplying = read.fieldsOf({ ignored: read.flag, gitConfig: read.flag });
const readArchiving = read.fieldsOf({ path: read.name, format: read.oneOf('tar', 'agentfs') });

/** @implements {api.Files} */
export class Files {
  #owner;

  /** @param {() => Handle} owner throws once that is closed */
  constructor(owner) {
    this.#owner = owner;
  }

  /** @param {string} operation @param {unknown} path @param {object} [more] */
  async #at(operation, path, more) {
    return submit(operation, { path: read.name(path, 'path'), ...more }, [this.#owner()]);
  }

  /** @param {string} operation @param {string | undefined} path @param {object} [more] */
  async #inOverlays(operation, path, more = {}) {
    if (path === undefined || path === null) return submit(operation, more, [this.#owner()]);
    return this.#at(operation, path, more);
  }

  /** @param {string} operation @param {api.HostPath} given @param {api.ArchiveOptions} [options] */
  async #archive(operation, given, options) {
    const hostPath = read.hostPath(given, 'hostPath');
    const { path = '.', format } = readArchiving(options, 'options');
    const isAgentFs = format ? format === 'agentfs' : /\.(db|sqlite3?|agentfs)$/i.test(hostPath);
    await this.#at(operation, path, { hostPath, isAgentFs });
  }

  /** @param {string} path @param {BufferEncoding} [encoding] */
  async read(path, encoding) {
    const data = await this.#at('read', path);
    return encoding ? data.toString(encoding) : data;
  }

  /** @param {string} path @param {api.Contents} data */
  async write(path, data) {
    await this.#at('write', path, { data: read.contents(data, 'data') });
  }

  list(path = '.') {
    return this.#at('list', path);
  }

  /** @param {string} pattern */
  glob(pattern) {
    return this.#at('glob', pattern);
  }

  /** @param {string} path */
  async exists(path) {
    const [kind] = await this.#at('stat', path);
    return kind in KINDS;
  }

  /** @param {string} path */
  async stat(path) {
    const [kind, size, mode, modified] = await this.#at('stat', path);
    if (kind in KINDS) return { kind: KINDS[kind], size, mode, modified: new Date(modified) };
    throw new FileError(`${path}: No such file or directory`, { code: 'ENOENT' });
  }

  /** @param {string} path */
  readLink(path) {
    return this.#at('readLink', path);
  }

  /** @param {string} path */
  mkdir(path) {
    return this.#at('mkdir', path);
  }

  /** @type {api.Files['remove']} */
  async remove(path, options) {
    await this.#at('remove', path, readRemoving(options, 'options'));
  }

  /** @param {string} [path] */
  changes(path) {
    return this.#inOverlays('changes', path);
  }

  /** @param {string} [path] */
  ignored(path) {
    return this.#inOverlays('ignored', path);
  }

  /** @type {api.Files['diff']} */
  async diff(path, options) {
    return this.#inOverlays('diff', path, readDiffing(options, 'options'));
  }

  /** @type {api.Files['apply']} */
  async apply(path, options) {
    return this.#inOverlays('apply', path, readApplying(options, 'options'));
  }

  /** @type {api.Files['export']} */
  export(hostPath, options) {
    return this.#archive('export', hostPath, options);
  }

  /** @type {api.Files['import']} */
  import(hostPath, options) {
    return this.#archive('import', hostPath, options);
  }
}
