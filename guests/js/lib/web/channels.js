// MessageChannel and BroadcastChannel, within the one thread that there is.

const { resets } = load('basics');
const { Event, NodeEventTarget, defineEventHandler, kCreateEvent, kNewListener } =
  load('internal/event_target');
const { structuredClone } = load('web/clone');
const loop = load('loop');

class MessageEvent extends Event {
  constructor(type, { data = null, origin = '', lastEventId = '', source = null, ports = [] } = {}) {
    super(type);
    Object.assign(this, { data, origin, lastEventId, source, ports });
  }
}

/** By port: its unread messages, and a function that gives the ports to which it sends. */
const states = new WeakMap();

function deliver(port) {
  const { queue } = states.get(port);
  while (queue.length && port.listenerCount('message')) port.emit('message', queue.shift());
}

class MessagePort extends NodeEventTarget {
  constructor(peers) {
    super();
    states.set(this, { queue: [], peers, isOpen: true });
  }

  [kCreateEvent](data, type) {
    return new MessageEvent(type, { data });
  }

  [kNewListener](...values) {
    super[kNewListener](...values);
    this.start();
  }

  postMessage(value, transfer) {
    const message = structuredClone(value, Array.isArray(transfer) ? { transfer } : transfer);
    for (const peer of states.get(this).peers()) {
      if (!states.get(this).isOpen || !states.get(peer).isOpen) continue;
      states.get(peer).queue.push(message);
      peer.start();
    }
  }

  start() {
    loop.soon(() => deliver(this));
  }

  close() {
    const ends = this instanceof BroadcastChannel ? [this] : [this, ...states.get(this).peers()];
    for (const port of ends.filter((end) => states.get(end).isOpen)) {
      states.get(port).isOpen = false;
      loop.soon(() => port.emit('close'));
    }
  }

  ref() {}

  unref() {}
}
defineEventHandler(MessagePort.prototype, 'message');

class MessageChannel {
  port1 = new MessagePort(() => [this.port2]);
  port2 = new MessagePort(() => [this.port1]);
}

const broadcasts = new Set();
resets.push(() => broadcasts.clear());

class BroadcastChannel extends MessagePort {
  constructor(name) {
    super(() => [...broadcasts].filter((other) => other !== this && other.name === this.name));
    this.name = `${name}`;
    broadcasts.add(this);
  }
}

function receiveMessageOnPort(port) {
  const { queue } = states.get(port);
  return queue.length ? { message: queue.shift() } : undefined;
}

return { BroadcastChannel, MessageChannel, MessageEvent, MessagePort, receiveMessageOnPort };
