// Starts the real npm, for the commands npm and npx.

const { process } = load('process');

const HOW_TO_ALLOW =
  'This sandbox has no npm registry, so npm cannot fetch anything. Its host can allow that with ' +
  'Sandbox(registries=True) or the option --registries.';

let lacksRegistry = false;

/** Points npm at the registry that the host has granted. Gives the path of the command's script. */
function prepareNpm(command, env) {
  const { value } = native.awaitAnswer(native.startCall({ kind: 'registries' }), Infinity);
  const [registry] = value?.npm ?? [];
  if (registry) env.npm_config_registry ??= env.NPM_CONFIG_REGISTRY ?? registry;
  else lacksRegistry = true;
  return `/opt/js/npm/bin/${command}-cli.js`;
}

/** npm logs through events of `process`. */
function explainFailedFetches() {
  if (!lacksRegistry) return;
  process.on('log', (level, ...words) => {
    if (!lacksRegistry || level !== 'http' || !/ failed with /.test(words.join(' '))) return;
    lacksRegistry = false;
    native.print(2, `npm: ${HOW_TO_ALLOW}\n`);
  });
}

return { explainFailedFetches, prepareNpm };
