// Wrong guest code throws none of these: it is a result.
/** @import { Result } from '../index.js' */
import { getSystemErrorName } from 'node:util';

export class OrtetError extends Error {
  /** @param {string} [message] @param {ErrorOptions & { code?: string }} [options] */
  constructor(message, options) {
    super(message, options);
    if (options?.code) this.code = options.code;
  }
}
export class InvalidError extends OrtetError {}
export class ClosedError extends InvalidError {}
export class PolicyError extends InvalidError {}
export class BusyError extends OrtetError {}
export class LimitError extends OrtetError {}
export class FileError extends OrtetError {}
export class SnapshotError extends OrtetError {}
export class NoGuestError extends OrtetError {}
export class BadGuestError extends OrtetError {}
export class HostError extends OrtetError {}
export class RequestError extends OrtetError {}

export class GuestError extends OrtetError {
  /** @param {Result} result */
  constructor(result) {
    const tools = result.pending.map((call) => call.tool).join(', ');
    super(`${result.error ?? `the run is paused, and waits for approval of ${tools}`}`);
    this.result = result;
  }
}

/** @type {Record<string, typeof OrtetError>} */
const BY_STATUS = {
  INVALID: InvalidError,
  BUSY: BusyError,
  LIMIT: LimitError,
  FILE_ERROR: FileError,
  NO_GUEST: NoGuestError,
  BAD_GUEST: BadGuestError,
  BAD_POLICY: PolicyError,
  BAD_SNAPSHOT: SnapshotError,
};

const OTHERS = [OrtetError, ClosedError, HostError, RequestError, GuestError];
for (const { prototype, name } of [...Object.values(BY_STATUS), ...OTHERS]) {
  Object.defineProperty(prototype, 'name', { value: name, writable: true, configurable: true });
}

const FILE_CODES = ['ENOENT', 'EEXIST', 'EISDIR', 'ENOTDIR', 'EACCES', 'EPERM'];

/**
 * The error for an ortet_error of the C library.
 * @param {string} status @param {number} errno @param {string} message
 */
export function errorOf(status, errno, message) {
  const code = errno > 0 ? getSystemErrorName(-errno) : '';
  const Kind = BY_STATUS[status] ?? (FILE_CODES.includes(code) ? FileError : HostError);
  const hint = Kind === NoGuestError ? ' (from npm: ortet-shell or ortet-typescript)' : '';
  return new Kind(message + hint, { code });
}
