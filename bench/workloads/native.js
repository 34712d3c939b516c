// The native side of broad.py for JavaScript. It answers as native.py does.
const { format } = require('node:util');

const print = (line) => process.stdout.write(`${line}\n`);
globalThis.require = require;
let runs = 0;

require('node:readline')
  .createInterface({ input: process.stdin })
  .on('line', (line) => {
    const [code, times] = JSON.parse(line);
    let output;
    console.log = (...values) => (output += `${format(...values)}\n`);
    const wall = performance.now();
    const before = process.cpuUsage();
    for (let i = 0; i < times; i++) {
      output = '';
      // A new text each time, or V8 would use again what it has optimised.
      (0, eval)(`${code}//${runs++}`);
    }
    const { user, system } = process.cpuUsage(before);
    print(JSON.stringify([(performance.now() - wall) / 1e3, (user + system) / 1e6, output]));
  });
