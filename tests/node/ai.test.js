import assert from 'node:assert/strict';
import { test } from 'node:test';
import { generateText, stepCountIs } from 'ai';
import { codeTool } from 'ortet/ai';
import { scriptedModel } from './scripted_model.js';
import { open, value } from './support.js';

/** Returns the tools that the model was offered, and what it was told of each call. */
async function converse(runCode, turns, options) {
  const model = scriptedModel(turns);
  const settings = { model, prompt: 'Go.', tools: { runCode }, stopWhen: stepCountIs(9) };
  assert.equal((await generateText({ ...settings, ...options })).text, 'Done.');
  const { prompt, tools } = model.doGenerateCalls.at(-1);
  const parts = prompt.filter(({ role }) => role === 'tool').flatMap(({ content }) => content);
  return { offered: tools[0], outputs: parts.map((part) => part.output) };
}

const told = (output) => JSON.parse(output.value);

test('a model runs code that keeps its state and calls tools', async (t) => {
  const price = { fn: async () => 7, description: 'The price of tea.' };
  const { offered, outputs } = await converse(codeTool(open(t, { tools: { price } })), [
    [{ code: 'n = 6 * tools.price(); print("set")' }, { code: 'n + 2 ** 64' }],
    [{ code: 'echo hi > a.txt', language: 'shell' }, { code: 'missing' }],
  ]);
  assert.match(offered.description, /The price of tea/);
  const [first, second, third, fourth] = outputs.map(told);
  assert.deepEqual([first.ok, first.stdout, first.calls.length], [true, 'set\n', 1]);
  assert.deepEqual(second, { ok: true, text: `${2n ** 64n + 42n}` });
  assert.deepEqual(third.changes, [{ path: '/home/user/a.txt', kind: 'added' }]);
  assert.deepEqual([fourth.ok, fourth.error.type], [false, 'NameError']);
});

test('output is cut, pictures are shown, and wrong calls are told', async (t) => {
  const png = Buffer.from('89504e470d0a1a0a00', 'hex');
  const draw = `from IPython.display import Image, display
display(Image(bytes.fromhex("${png.toString('hex')}")))`;
  const { outputs } = await converse(codeTool(open(t), { maxOutputLength: 100 }), [
    [{ code: 'print("x" * 9000)' }, { code: draw }, { code: '1', language: 'cobol' }, { cod: '' }],
  ]);
  assert.ok(told(outputs[0]).stdout.length < 200);
  assert.match(told(outputs[0]).notices[0], /stdout was cut/);
  const { mediaType, data } = outputs[1].value[1];
  assert.deepEqual([mediaType, data.data], ['image/png', png.toString('base64')]);
  assert.match(outputs[2].value, /no guest is installed/);
  assert.match(outputs[3].value, /cannot have "cod"/);
});

test('a call that nobody can approve is denied', async (t) => {
  const policy = { tools: { refund: { approve: true } } };
  const box = open(t, { tools: { refund: () => assert.fail() }, policy });
  const { outputs } = await converse(codeTool(box), [[{ code: 'tools.refund()' }]]);
  assert.equal(told(outputs[0]).error.type, 'ToolDenied');
  assert.deepEqual(box.pending, []);
});

test("the SDK's signal stops the guest", async (t) => {
  const controller = new AbortController();
  const box = open(t, { tools: { abort: () => controller.abort() } });
  const turns = [[{ code: 'tools.abort()\nwhile True: pass' }]];
  await assert.rejects(converse(codeTool(box), turns, { abortSignal: controller.signal }), {
    name: 'AbortError',
  });
  assert.equal(await value(box.python('1')), 1);
});
