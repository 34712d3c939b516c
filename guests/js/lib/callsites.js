// The methods of V8's call sites that QuickJS's lack. Error.prepareStackTrace gets such objects.

const { hidden } = load('basics');

const ANSWERS = {
  ...{ isAsync: false, isConstructor: false, isEval: false, isPromiseAll: false, isToplevel: true },
  ...{ getMethodName: null, getPromiseIndex: null, getTypeName: null },
  ...{ getEvalOrigin: undefined, getThis: undefined },
};

const METHODS = {
  ...Object.fromEntries(Object.entries(ANSWERS).map(([name, answer]) => [name, () => answer])),
  getScriptNameOrSourceURL() {
    return this.getFileName();
  },
  toString() {
    const where = [this.getFileName(), this.getLineNumber(), this.getColumnNumber()].join(':');
    const place = this.isNative() ? '<anonymous>' : where;
    return this.getFunctionName() ? `${this.getFunctionName()} (${place})` : place;
  },
};

/** Completes the call sites of the realm that has this `Error`. */
function completeCallSites(Type) {
  Type.prepareStackTrace = (error, sites) => sites;
  const [site] = new Type().stack;
  Type.prepareStackTrace = undefined;
  hidden(Object.getPrototypeOf(site), METHODS);
}

return { completeCallSites };
