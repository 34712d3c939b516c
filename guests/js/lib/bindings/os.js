// The machine, for node:os.

const { process } = load('node');

const NO_MAC = '00:00:00:00:00:00';

return {
  isBigEndian: false,
  getAvailableParallelism: () => 1,
  getCPUs: () => ['WebAssembly', 0, 0, 0, 0, 0, 0],
  getFreeMem() {
    const [total, used] = native.capacity();
    return total - used;
  },
  getHomeDirectory: () => process.env.HOME ?? '/home/user',
  getHostname: () => 'sandbox',
  getInterfaceAddresses: () => [
    ...['lo', '127.0.0.1', '255.0.0.0', 'IPv4', NO_MAC, true, -1],
    ...['lo', '::1', 'ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff', 'IPv6', NO_MAC, true, 0],
  ],
  getLoadAvg() {},
  getOSInformation: () => ['Linux', '#1', '6.0.0-ortet', 'wasm32'],
  getPriority: () => 0,
  getTotalMem: () => native.capacity()[0],
  getUptime: () => process.uptime(),
  getUserInfo: () => ({ uid: 1000, gid: 1000, username: 'user', homedir: '/home/user', shell: null }),
};
