// Lets a `node` command run code as a run does, with `import`, `await` and names declared again.
// ortet-serve's contexts are such commands.

const { lastValue } = load('basics');

async function evaluate(code, name) {
  const [awaits, imports] = native.nextScript(code, name);
  await imports;
  return awaits ? lastValue(await native.callScript()) : native.callScript();
}

return { evaluate, translate: (...file) => load('typescript').translationOf(...file) };
