// A tool for Vercel's AI SDK.
/** @import { CodeInput, CodeOutput, CodeToolOptions } from '../ai.js' */
/** @import { Summary } from '../index.js' */
import { jsonSchema } from 'ai';
import * as read from './options.js';
import { Sandbox } from './sandbox.js';

const LANGUAGES = ['python', 'js', 'ts', 'shell'];

const readBox = read.reader('a Sandbox', (given) => given instanceof Sandbox);
const readOptions = read.fieldsOf({ maxOutputLength: read.whole(1) });
const readInput = read.fieldsOf(
  { code: read.reader('a string', (given) => typeof given === 'string'), language: read.name },
  'code',
);

/** @type {WeakMap<Sandbox, Promise<unknown>>} */
const lastCalls = new WeakMap();

/**
 * The SDK makes a model's calls side by side, and a sandbox does one at a time.
 * @template T @param {Sandbox} box @param {() => Promise<T>} call
 */
function inTurn(box, call) {
  const ours = (lastCalls.get(box) ?? Promise.resolve()).then(call, call);
  lastCalls.set(box, ours);
  return ours;
}

/** Leaves out what tells a model nothing. @param {Summary} summary @returns {CodeOutput} */
function outputOf({ json, pictures }) {
  const { stats: _, ...fields } = JSON.parse(json);
  const isTelling = (/** @type {[string, unknown]} */ [name, value]) =>
    name === 'ok' || (Array.isArray(value) ? value.length > 0 : value);
  // `text` shows the same value, and JSON.parse would have rounded a large integer.
  const told = Object.entries({ ...fields, value: null }).filter(isTelling);
  return {
    result: Object.fromEntries(told),
    pictures: pictures.map(({ mediaType, data }) => ({ mediaType, data: data.toString('base64') })),
  };
}

/**
 * @param {Sandbox} box @param {CodeToolOptions} [options]
 * @returns {import('ai').Tool<CodeInput, CodeOutput>}
 */
export function codeTool(box, options) {
  const { maxOutputLength: summarize = 20_000 } = readOptions(options, 'options');
  const purpose = 'Runs code in a sandbox, and returns its output and its last expression.';
  return {
    description: `${purpose}\n\n${readBox(box, 'box').describe()}`,
    inputSchema: jsonSchema({
      type: 'object',
      properties: {
        code: { type: 'string' },
        language: { type: 'string', enum: LANGUAGES, description: 'The default is python.' },
      },
      required: ['code'],
      additionalProperties: false,
    }),
    execute: (input, { abortSignal: signal }) =>
      inTurn(box, async () => {
        const { code, language } = readInput(input, 'the input');
        let result = await box.run(code, language, { signal, summarize });
        // The SDK cannot resume a paused run, so a call that has no approver is denied.
        while (result.pending.length) {
          const denials = new Map(result.pending.map((call) => [call.id, false]));
          result = await box.resume(denials, { signal, summarize });
        }
        return outputOf(/** @type {Summary} */ (result.summary));
      }),
    toModelOutput({ output: { result, pictures } }) {
      const text = JSON.stringify(result);
      if (!pictures.length) return { type: 'text', value: text };
      const files = pictures.map(({ mediaType, data }) => {
        return /** @type {const} */ ({ type: 'file', mediaType, data: { type: 'data', data } });
      });
      return { type: 'content', value: [{ type: 'text', text }, ...files] };
    },
  };
}
