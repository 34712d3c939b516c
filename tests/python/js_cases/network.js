//# an HTTP server and its clients
const http = require('http');
const server = http.createServer(async (request, response) => {
  const body = await require('stream/consumers').buffer(request);
  response.setHeader('set-cookie', ['a=1', 'b=2']);
  response.write(`${request.method} ${request.url} ${request.headers['x-a']} `);
  setTimeout(() => response.end(`${body.length}`), 1);
});
server.listen(0, async () => {
  const url = `http://localhost:${server.address().port}/p?q`;
  console.log(server.address().address, await (await fetch(url, { method: 'PUT', body: 'x'.repeat(6e6) })).text());
  for (const size of [0, 6e6]) {
    const request = http.request(url, { method: 'POST', headers: { 'X-A': 'b' } }).end(Buffer.alloc(size));
    const [response] = await require('events').once(request, 'response');
    console.log(response.statusCode, response.headers['set-cookie'], await require('stream/consumers').text(response), request.reusedSocket);
    await new Promise(setImmediate);
  }
  server.close(() => console.log('closed'));
  server.closeAllConnections();
});
//# bad requests, upgrades and timeouts
const http = require('http');
const net = require('net');
const { text } = require('stream/consumers');
const server = http.createServer(() => {}).on('upgrade', (request, socket, head) => socket.end(`upgraded ${head}`));
server.listen(0, '127.0.0.1', async () => {
  const { port } = server.address();
  const send = (data) => text(net.connect(port, '127.0.0.1').end(data));
  console.log(JSON.stringify(await send('NONSENSE\r\n\r\n')));
  console.log(JSON.stringify(await send(`GET / HTTP/1.1\r\nA: ${'a'.repeat(20000)}\r\n\r\n`)));
  console.log(await send('GET / HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\nrest'));
  const request = http.get({ port, host: '127.0.0.1', timeout: 5 }).on('timeout', () => request.destroy());
  request.on('error', (error) => server.close(void console.log(error.code)));
});
//# TCP
const net = require('net');
const server = net.createServer((socket) => socket.pipe(socket)).listen(0, '127.0.0.1', () => {
  const { port } = server.address();
  net.createServer().listen(port, '127.0.0.1').on('error', (error) => console.log(error.code, error.syscall));
  let size = 0;
  const client = net.connect(port, '127.0.0.1', () => client.end(Buffer.alloc(1e7), console.log(client.remoteAddress, client.remotePort === port)));
  client.on('data', (chunk) => (size += chunk.length)).on('close', () => server.close(() => {
    net.connect(port, '127.0.0.1').on('error', (error) => console.log(size, error.code));
  }));
});
//# Unix sockets and UDP
const server = require('http').createServer((request, response) => response.end('unix')).listen('s.sock', () => {
  require('http').get({ socketPath: 's.sock', agent: false }, (response) => response.on('data', (data) => {
    console.log(`${data}`);
    server.close();
    const udp = require('dgram').createSocket('udp4');
    udp.on('message', (message, from) => udp.close(void console.log(`${message}`, from.address, require('fs').existsSync('s.sock'))));
    udp.bind(0, '127.0.0.1', () => udp.send('datagram', udp.address().port, '127.0.0.1'));
  }));
});
//# writing to a closed connection
const net = require('net');
const server = net.createServer((socket) => socket.destroy()).listen(0, '127.0.0.1', () => {
  const client = net.connect({ port: server.address().port, host: '127.0.0.1', allowHalfOpen: true }).resume();
  const timer = setInterval(() => client.write('x'), 5);
  client.on('error', (error) => server.close(clearInterval(timer, console.log(/EPIPE|ECONNRESET/.test(error.code)))));
});
//# fork, and a signal that aborts a child
const { fork, spawn } = require('child_process');
require('fs').writeFileSync('child.js', 'process.once("message", (m) => process.send({ got: m, argv: process.argv.slice(2) }))');
const child = fork('child.js', ['a']).on('message', console.log).on('exit', (code) => {
  const sleeper = spawn(process.execPath, ['-e', 'setTimeout(() => {}, 9000)'], { signal: AbortSignal.timeout(20) });
  sleeper.on('error', (error) => console.log(code, error.name)).on('exit', console.log);
});
child.send([1]);
