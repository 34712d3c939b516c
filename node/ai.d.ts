// A tool for Vercel's AI SDK.
import type { Tool } from 'ai';
import type { Language, Sandbox } from './index.js';

export interface CodeInput {
  code: string;
  language?: Language;
}

/** Plain data, so that it can be stored with the conversation. Pictures are in base64. */
export interface CodeOutput {
  result: Record<string, unknown>;
  pictures: { mediaType: string; data: string }[];
}

export interface CodeToolOptions {
  /** The most characters of each text that the model gets. The default is 20,000. */
  maxOutputLength?: number;
}

/** A tool that runs the model's code in `box`. Give each conversation a sandbox of its own. */
export function codeTool(box: Sandbox, options?: CodeToolOptions): Tool<CodeInput, CodeOutput>;
