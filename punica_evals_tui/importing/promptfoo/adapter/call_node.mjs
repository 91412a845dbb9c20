// Calls one piece of JavaScript for adapter.py. It reads the call on stdin, and prints the reply as its last line.
// What the function throws is the reply's `error`. A file that can't be loaded ends the process.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';

const call = JSON.parse(readFileSync(0, 'utf8'));
const names = Object.keys(call.arguments);
const values = Object.values(call.arguments);
process.mainModule ??= { require: createRequire(resolve('index.js')) };

async function fromFile() {
  const loaded = await import(pathToFileURL(resolve(call.file)));
  const exported = loaded.default?.default ?? loaded.default;
  const found = call.function ? (loaded[call.function] ?? exported?.[call.function]) : exported;
  if (typeof found !== 'function') {
    throw new Error(`${call.file} exports no function ${call.function ?? 'as its default'}`);
  }
  if (!found.prototype?.callApi && !/^class\b/.test(String(found))) return found;
  return (prompt, options, context) => new found(options).callApi(prompt, context);
}

// The source is one expression, declarations and then an expression, or statements with their own `return`.
function compile(source) {
  const bodies = [`return ${source}`];
  if (source.includes('\n') && call.linesNeedReturn) bodies.length = 0;
  else if (/^(const|let|var)\s/.test(source)) {
    const ends = [...source.matchAll(/;/g)].map((found) => found.index + 1).reverse();
    bodies.push(...ends.map((end) => `${source.slice(0, end)} return ${source.slice(end)}`));
  }
  for (const body of bodies) {
    try {
      return new Function(...names, body);
    } catch {
      // Try the next reading.
    }
  }
  return new Function(...names, source);
}

async function fromSource(...given) {
  const result = await compile(call.source.trim().replace(/;+$/, ''))(...given);
  return typeof result === 'function' && !call.linesNeedReturn ? result(...given) : result;
}

const run = call.file ? await fromFile() : fromSource;
let reply;
try {
  reply = { result: await run(...values) };
} catch (error) {
  reply = { error: `${call.file ?? 'the JavaScript'} threw ${error}` };
}
process.stdout.write(`\n${JSON.stringify(reply)}\n`, () => process.exit(0));
