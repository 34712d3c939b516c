// Ortet: forkable sandboxes for code that AI agents write. Times are in seconds, sizes in bytes.
/// <reference types="node" />
/// <reference lib="esnext.disposable" />

export const version: string;

export type Contents = string | Uint8Array;
export type HostPath = string | URL;
export type Language = 'python' | 'js' | 'ts' | 'shell' | (string & {});

/** Seconds, or text such as `'500ms'` or `'2m'`. */
export type Duration = number | string;
/** Bytes, or text such as `'512M'`. */
export type Size = number | string;

/** What crosses between the host and a guest. A guest chooses its shape, so check it before use. */
// biome-ignore lint/suspicious/noExplicitAny: as for JSON.parse
export type Value = any;

// ---- Tools and policy.

export type JsonSchema = { readonly [keyword: string]: unknown };

/** A schema of a library such as Zod, which can give its JSON Schema. */
export interface StandardSchema {
  readonly '~standard': {
    readonly jsonSchema: { input(options: { target: 'draft-2020-12' }): JsonSchema };
    validate(value: unknown): StandardOutcome | Promise<StandardOutcome>;
  };
}
export type StandardOutcome =
  | { readonly value: unknown; readonly issues?: undefined }
  | { readonly issues: readonly { readonly message: string }[] };

export interface CallContext {
  /** Aborted when the run ends or pauses. */
  readonly signal: AbortSignal;
}

/** Gets the arguments by name. If it throws, the guest gets the error's name and message. */
export type ToolFunction = (args: Value, context: CallContext) => unknown;

export interface Tool {
  fn: ToolFunction;
  description?: string;
  /** Of the object of arguments. Positional arguments follow the order of its properties. */
  schema?: JsonSchema | StandardSchema;
  /** Of the answer, for descriptions only. */
  returns?: JsonSchema;
}

/** An object, JSON text, or the path of a file. */
export type Policy = { readonly [key: string]: unknown } | HostPath;

/** A guest's call to the host. */
export interface Call {
  /** It stays the same after forking and saving. */
  readonly id: number;
  readonly tool: string;
  /** The very arguments that were checked, in their plain forms. */
  readonly args: Value;
  readonly kind: 'tool' | 'http' | 'store';
  readonly status: 'open' | 'pending' | 'ok' | 'failed' | 'denied';
  readonly step: string | null;
  readonly errorType: string | null;
  readonly errorMessage: string | null;
}

/** As a verdict, it makes the call pending. */
export const WAIT: unique symbol;

/** As a verdict, it refuses the call and tells the guest why. */
export class Deny {
  constructor(reason: string);
  readonly reason: string;
}

/** As a decision, it answers a pending call in place of its tool. An Error fails the call. */
export class Answer {
  constructor(value: unknown);
  readonly value: unknown;
}

/** Anything else refuses the call, and so does an exception. */
export type Verdict = boolean | Deny | typeof WAIT;
export type Check = (call: Call, context: CallContext) => Verdict | PromiseLike<Verdict>;

export interface Step {
  check: Check;
  name?: string;
  /** A name in which `*` matches anything. */
  tools?: string;
}

// ---- Options.

export interface Limits {
  /** For each run. The default is 30 seconds. */
  timeout?: Duration;
  /** CPU time for each run, over all its processes. */
  cpu?: Duration;
  /** The time that each run may wait for tools and HTTP, which `timeout` does not count. */
  toolWait?: Duration;
  output?: Size;
  memory?: Size;
  disk?: Size;
  fuel?: number;
  toolCalls?: number;
  processes?: number;
}

export interface Mount {
  hostPath: HostPath;
  guestPath: string;
  /** The default is `'ro'`. An overlay's changes stay in the sandbox, and fork with it. */
  mode?: 'ro' | 'rw' | 'overlay';
}

export interface GrantOptions {
  tools?: { readonly [name: string]: ToolFunction | Tool };
  policy?: Policy;
  /** Decides on calls that the policy wants approved. Without it, they pause the run. */
  approve?: Check;
  /** Checks that each call passes, in order. */
  steps?: readonly (Check | Step)[];
  /** Headers that the host adds to requests, as `{ origin: { header: value } }`. */
  secrets?: { readonly [origin: string]: { readonly [header: string]: string } };
  /** Lets pip and npm install from these. `true` takes the host's own. */
  registries?: boolean | { readonly [kind in 'pypi' | 'npm']?: true | string | (true | string)[] };
  caFile?: HostPath;
  /** A file to which each call adds JSON Lines. */
  audit?: HostPath;
}

export interface CommonOptions extends GrantOptions {
  files?: { readonly [path: string]: Contents };
  /** The guests' whole environment. */
  env?: { readonly [name: string]: string };
  limits?: Limits;
  /** Fixes the guests' random numbers. */
  seed?: number | bigint;
  mounts?: readonly Mount[];
  /** Wheels and folders for Python. */
  packages?: readonly HostPath[];
  /** A journal to write, for `ortet replay`. */
  record?: HostPath;
}

export interface SandboxOptions extends CommonOptions {
  runtime?: Runtime;
}

/** A fork inherits each option, and each limit, that is left out. */
export interface ForkOptions extends CommonOptions {
  /** A further policy, which can only take away. */
  narrow?: Policy;
  /** Start with full budgets, and not share the parent's. */
  fresh?: boolean;
  /** Take this snapshot's grants and budgets, in place of the parent's. */
  grantsOf?: Snapshot;
}

export interface ResumeOptions {
  /** Stops the guest, and the promise rejects with the signal's reason. */
  signal?: AbortSignal;
  /** Gets output as it comes. If it returns a promise, the guest waits for that. */
  onOutput?: (stream: 'stdout' | 'stderr', text: string) => unknown;
  /** Gives the result a `summary`, with each text cut to this many characters. */
  summarize?: number;
}

export interface RunOptions extends ResumeOptions {
  /** In place of the sandbox's limit. A number counts seconds. */
  timeout?: Duration;
  stdin?: Contents;
  /** Variables to set first. */
  inputs?: { readonly [name: string]: unknown };
  /** The file name that tracebacks show. */
  name?: string;
  args?: readonly string[];
  /** For TypeScript: check the types first, and run nothing if they are wrong. */
  check?: boolean;
}

export interface RequestOptions {
  headers?: ConstructorParameters<typeof Headers>[0];
  body?: Contents;
  timeout?: Duration;
  signal?: AbortSignal;
}

export interface SaveOptions {
  /** Embed the guests, for machines that lack them. */
  portable?: boolean;
  /** Authenticates the bytes. It does not encrypt them. */
  key?: Contents;
  /** Save only what differs from this snapshot. */
  base?: Snapshot;
}

export interface LoadOptions {
  /** Consent to compile guests that the bytes bring. */
  embeddedGuests?: boolean;
  key?: Contents;
  /** The most that the bytes may ask for. */
  limits?: Limits;
  /** Leave out the interpreters, so that no guest is needed. */
  filesOnly?: boolean;
  base?: Snapshot;
  runtime?: Runtime;
}

export interface RuntimeOptions {
  cacheDir?: HostPath;
  /** Slots kept ready for each guest in use. The default is 8. */
  pool?: number;
  /** The most sandboxes that may be live at once. */
  maxLive?: number;
  /** Folders with guests of your own. */
  guests?: readonly HostPath[];
  pinDir?: HostPath;
  /** `'wasmtime'` turns the guests' precompiled native code off. */
  engine?: 'native' | 'wasmtime';
}

// ---- Results.

export interface Failure {
  readonly kind:
    | 'exception'
    | 'exit'
    | 'timeout'
    | 'memory'
    | 'fuel'
    | 'limit'
    | 'interrupted'
    | 'trap';
  readonly type: string;
  readonly message: string;
  readonly traceback: string;
  readonly line: number | null;
  /** What to show a model. */
  toString(): string;
}

export interface Stats {
  readonly duration: number;
  readonly cpu: number;
  readonly peakMemory: number;
  readonly fuel: number;
  readonly toolCalls: number;
}

export interface Change {
  readonly path: string;
  readonly kind: 'added' | 'modified' | 'removed';
}

/** A result, cut for a model. */
export interface Summary {
  readonly json: string;
  readonly pictures: { readonly mediaType: string; readonly data: Buffer }[];
}

/** What a run gave. It outlives its sandbox. */
export interface Result {
  /** The code ran to its end, or exited with status 0. False while it is paused. */
  readonly ok: boolean;
  /** The last expression, or null if it cannot cross. */
  readonly value: Value;
  /** The same, with dates as text and sets as arrays. */
  readonly plain: Value;
  /** The last expression as the language's REPL would show it. */
  readonly text: string | null;
  readonly stdout: string;
  readonly stderr: string;
  /** Output past the limit was dropped. */
  readonly truncated: boolean;
  readonly exitCode: number;
  readonly error: Failure | null;
  /** The sandbox is back in its state before this run. */
  readonly rolledBack: boolean;
  /** Rich outputs, each from MIME type to data. */
  readonly displays: { readonly [type: string]: string | Buffer }[];
  readonly changes: Change[];
  readonly calls: Call[];
  readonly denied: Call[];
  /** If there are any, the run is paused. */
  readonly pending: Call[];
  readonly stats: Stats;
  readonly summary: Summary | null;
  /** Returns this result if it is ok, and else throws a GuestError. */
  check(): this;
}

export interface Response {
  readonly status: number;
  readonly reason: string;
  readonly headers: Headers;
  readonly body: Buffer;
}

// ---- Sandboxes.

export interface FileStat {
  readonly kind: 'file' | 'folder' | 'device';
  readonly size: number;
  readonly mode: number;
  readonly modified: Date;
}

export interface ArchiveOptions {
  path?: string;
  format?: 'tar' | 'agentfs';
}

/** The files of a sandbox or, read-only, of a snapshot. Relative paths start at /home/user. */
export interface Files {
  read(path: string): Promise<Buffer>;
  read(path: string, encoding: BufferEncoding): Promise<string>;
  /** Creates or replaces a file, and makes missing folders. */
  write(path: string, data: Contents): Promise<void>;
  list(path?: string): Promise<string[]>;
  glob(pattern: string): Promise<string[]>;
  exists(path: string): Promise<boolean>;
  stat(path: string): Promise<FileStat>;
  readLink(path: string): Promise<string>;
  mkdir(path: string): Promise<void>;
  remove(path: string, options?: { recursive?: boolean }): Promise<void>;
  /** Of the overlay that is mounted at `path`, or of all overlays. */
  changes(path?: string): Promise<Change[]>;
  ignored(path?: string): Promise<Change[]>;
  /** A unified diff, as bytes, since the files need not be UTF-8. */
  diff(path?: string, options?: { ignored?: boolean }): Promise<Buffer>;
  /** Writes the changes to the host, and gives those that it left out. */
  apply(path?: string, options?: { ignored?: boolean; gitConfig?: boolean }): Promise<Change[]>;
  export(hostPath: HostPath, options?: ArchiveOptions): Promise<void>;
  import(hostPath: HostPath, options?: ArchiveOptions): Promise<void>;
}

export interface Guest {
  readonly name: string;
  readonly pack: string;
  readonly description: string;
  readonly folder: string;
  readonly libraries: string[];
}

/** Holds the guests and their pools. Sandboxes share a default one unless given another. */
export class Runtime {
  constructor(options?: RuntimeOptions);
  readonly guests: Guest[];
  /** Loads a guest now, so that no run waits for that. */
  prepare(language: Language): Promise<void>;
}

export type Decisions =
  { readonly [id: number]: boolean | Answer } | ReadonlyMap<number, boolean | Answer>;

/** Interpreters and files that last between runs. It does one run at a time. */
export class Sandbox implements Disposable {
  constructor(options?: SandboxOptions);
  /** The constructor, off the event loop, for large `files` or `packages`. */
  static create(options?: SandboxOptions): Promise<Sandbox>;

  /** Wrong code gives a result. Only a fault of the host or the caller rejects. */
  run(code: Contents, language?: Language, options?: RunOptions): Promise<Result>;
  python(code: Contents, options?: RunOptions): Promise<Result>;
  js(code: Contents, options?: RunOptions): Promise<Result>;
  ts(code: Contents, options?: RunOptions): Promise<Result>;
  shell(code: Contents, options?: RunOptions): Promise<Result>;

  /** The calls for which a paused run waits. */
  readonly pending: Call[];
  /** Goes on with a paused run. Calls that are left out stay pending. */
  resume(decisions: Decisions, options?: ResumeOptions): Promise<Result>;

  /** Sends HTTP to a server in the sandbox. */
  request(method: string, url: string | URL, options?: RequestOptions): Promise<Response>;
  /** Makes a WASI module the command /usr/local/bin/`name`. */
  install(name: string, module: Uint8Array): Promise<void>;

  fork(options?: ForkOptions): Sandbox;
  snapshot(): Snapshot;
  /** A prompt for a model: languages, libraries, limits, and the tools with their rules. */
  describe(): string;
  readonly files: Files;
  readonly limits: { readonly [name in keyof Limits]?: number };
  readonly processes: { readonly pid: number; readonly command: string }[];

  /** Stops the run in progress, if there is one. Its result has the error `interrupted`. */
  interrupt(): void;
  readonly closed: boolean;
  /** Frees the sandbox. A run in progress ends as interrupted. */
  close(): void;
  [Symbol.dispose](): void;
}

/** A sandbox's state as an immutable value. */
export class Snapshot implements Disposable {
  private constructor();
  /** The bytes may be hostile. They carry no grants, so give those to `fork`. */
  static fromBytes(data: Uint8Array, options?: LoadOptions): Snapshot;
  static fromBytesAsync(data: Uint8Array, options?: LoadOptions): Promise<Snapshot>;
  static load(path: HostPath, options?: LoadOptions): Promise<Snapshot>;

  fork(options?: ForkOptions): Sandbox;
  readonly files: Files;
  /** A hash of the whole state, which forking, saving and replaying keep. */
  hash(): Promise<string>;
  toBytes(options?: SaveOptions): Buffer;
  toBytesAsync(options?: SaveOptions): Promise<Buffer>;
  save(path: HostPath, options?: SaveOptions): Promise<void>;

  /** Frees the snapshot sooner than garbage collection would. Its forks go on. */
  close(): void;
  [Symbol.dispose](): void;
}

// ---- Errors.

export class OrtetError extends Error {
  /** The operating system's name for the cause, such as `'ENOENT'`, if it has one. */
  readonly code?: string;
}
/** A wrong argument, or a call at the wrong time. */
export class InvalidError extends OrtetError {}
export class ClosedError extends InvalidError {}
export class PolicyError extends InvalidError {}
/** The sandbox is in the middle of a run, or has a paused one. */
export class BusyError extends OrtetError {}
export class LimitError extends OrtetError {}
export class FileError extends OrtetError {}
export class SnapshotError extends OrtetError {}
export class NoGuestError extends OrtetError {}
export class BadGuestError extends OrtetError {}
/** The operating system or the engine refused a request. */
export class HostError extends OrtetError {}
/** `request` got no whole response. */
export class RequestError extends OrtetError {}
/** From `result.check()`. */
export class GuestError extends OrtetError {
  constructor(result: Result);
  readonly result: Result;
}
