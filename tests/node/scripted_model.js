import { MockLanguageModelV4 } from 'ai/test';

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
const turn = (unified, content) => ({ content, finishReason: { unified }, usage, warnings: [] });

/** A model that calls `runCode` with the inputs of each turn, and then says "Done." */
export function scriptedModel(turns) {
  let count = 0;
  const callOf = (input) => ({
    type: 'tool-call',
    toolCallId: `call-${count++}`,
    toolName: 'runCode',
    input: JSON.stringify(input),
  });
  const calls = turns.map((inputs) => turn('tool-calls', inputs.map(callOf)));
  const last = turn('stop', [{ type: 'text', text: 'Done.' }]);
  return new MockLanguageModelV4({ doGenerate: [...calls, last] });
}
