export { version } from './addon.js';
export {
  BadGuestError,
  BusyError,
  ClosedError,
  FileError,
  GuestError,
  HostError,
  InvalidError,
  LimitError,
  NoGuestError,
  OrtetError,
  PolicyError,
  RequestError,
  SnapshotError,
} from './errors.js';
export { Answer, Deny, WAIT } from './grants.js';
export { Runtime } from './runtime.js';
export { Sandbox, Snapshot } from './sandbox.js';
