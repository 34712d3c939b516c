// What a user of the types may write, and may not.
import { generateText, type LanguageModel } from 'ai';
import { Answer, Deny, FileError, type Result, Sandbox, Snapshot, WAIT } from 'ortet';
import { codeTool } from 'ortet/ai';
import { z } from 'zod';

declare const model: LanguageModel;

using box = new Sandbox({
  tools: {
    add: async ({ a, b }: { a: number; b: number }) => a + b,
    half: {
      fn: ({ n }, { signal }) => signal.aborted || n / 2,
      schema: z.object({ n: z.number() }),
    },
    plain: { fn() {}, schema: { type: 'object' } },
  },
  approve: async (call) => (call.tool === 'add' ? WAIT : new Deny('no')),
  limits: { timeout: '5s', memory: 1 << 20 },
});
const result: Result = await box.python('1', { signal: AbortSignal.timeout(1) });
await box.resume({ [result.pending[0].id]: new Answer(1) });
export const text: string = await box.files.read('a', 'utf8');
export const fork: Sandbox = Snapshot.fromBytes(box.snapshot().toBytes()).fork({ fresh: true });
export const code = (error: unknown) => error instanceof FileError && error.code;
await generateText({ model, prompt: '', tools: { runCode: codeTool(box) } });

// @ts-expect-error
new Sandbox({ fresh: true });
// @ts-expect-error
new Sandbox({ approve: () => 'yes' });
// @ts-expect-error
export const isLate = result.error?.kind === 'late';
