// Rearranges a wasm module so that it packs better, and back.
//
// Instances of a generic function have the same opcodes, but other offsets, constants and callees, and each difference
// ends a match for xz. So each kind of operand goes to a stream of its own, and the sizes of functions, which follow
// from their code, are left out. The streams stand one after another, and their ends last, as 32-bit numbers.
//
// Both directions are one walk over the module (https://webassembly.github.io/spec/core/binary/), which names the
// stream of each byte. It knows the instructions of wasm 2.0, and the build checks that it gets the module back.

const [OTHER, OPCODES, LOCALS, OFFSETS, WIDE_CONSTANTS, CALLEES, LABELS] = [0, 1, 2, 3, 4, 5, 6];
/** The first of 256. The opcode that follows a constant tells much about it, so each has a stream. */
const CONSTANTS = 7;
const STREAMS = CONSTANTS + 256;
const HEADER_BYTES = 8;
const CODE_SECTION = 10;

/** Moves the module's next byte to or from a stream, and gives it. */
type Move = (stream: number) => number;
/** Gives the opcode after the number that is about to be moved. */
type Peek = () => number;

export function splitStreams(module: Uint8Array): Uint8Array {
  const streams = Array.from({ length: STREAMS }, (): number[] => []);
  let at = 0;
  function move(stream: number): number {
    const byte = module[at++];
    if (byte === undefined) throw new Error("the wasm has an instruction that wasmStreams.ts does not know");
    streams[stream]?.push(byte);
    return byte;
  }
  const peek: Peek = () => module[at + module.subarray(at).findIndex((byte) => byte < 0x80) + 1] as number;
  for (let functions = moveUntilCode(move); functions > 0; functions--) {
    moveNumber(() => module[at++] as number, OTHER);
    moveFunction(move, peek);
  }
  while (at < module.length) move(OTHER);

  const joined = new Uint8Array(streams.reduce((sum, { length }) => sum + length, 0) + STREAMS * 4);
  const ends = new DataView(joined.buffer, joined.length - STREAMS * 4);
  let end = 0;
  streams.forEach((stream, index) => {
    joined.set(stream, end);
    ends.setUint32(index * 4, (end += stream.length));
  });
  return joined;
}

export function joinStreams(joined: Uint8Array): Uint8Array {
  const ends = new DataView(joined.buffer, joined.byteOffset + joined.length - STREAMS * 4);
  const next = Int32Array.from({ length: STREAMS }, (_, index) => index && ends.getUint32((index - 1) * 4));
  // A function is longer than its size.
  const module = new Uint8Array(joined.length * 2);
  let at = 0;
  const move: Move = (stream) => (module[at++] = joined[(next[stream] as number)++] as number);
  const peek: Peek = () => joined[next[OPCODES] as number] as number;
  for (let functions = moveUntilCode(move); functions > 0; functions--) {
    const start = at;
    moveFunction(move, peek);
    const size = encodeNumber(at - start);
    module.copyWithin(start + size.length, start, at).set(size, start);
    at += size.length;
  }
  const rest = joined.subarray(next[OTHER], ends.getUint32(OTHER * 4));
  module.set(rest, at);
  return module.slice(0, at + rest.length);
}

/** Gives the number of functions that follow. */
function moveUntilCode(move: Move): number {
  moveBytes(move, OTHER, HEADER_BYTES);
  while (move(OTHER) !== CODE_SECTION) moveBytes(move, OTHER, moveNumber(move, OTHER));
  moveNumber(move, OTHER);
  return moveNumber(move, OTHER);
}

function moveFunction(move: Move, peek: Peek): void {
  // Each group of locals is a count and a type.
  moveNumbers(move, OPCODES, 2 * moveNumber(move, OPCODES));
  for (let depth = 1; depth > 0;) {
    const opcode = move(OPCODES);
    if (opcode >= 0x20 && opcode <= 0x22) {
      // `local.get`, `local.set` or `local.tee`.
      moveNumber(move, LOCALS);
    } else if (opcode === 0x41) {
      // `i32.const`.
      moveNumber(move, CONSTANTS + peek());
    } else if (opcode >= 0x28 && opcode <= 0x3e) {
      moveAddress(move);
    } else if (opcode >= 0x02 && opcode <= 0x04) {
      // `block`, `loop` or `if`.
      moveNumber(move, OPCODES);
      depth++;
    } else if (opcode === 0x0b) {
      // `end`.
      depth--;
    } else {
      moveOperands(move, opcode);
    }
  }
}

function moveOperands(move: Move, opcode: number): void {
  switch (opcode) {
    case 0x0c: // br
    case 0x0d: // br_if
      moveNumber(move, LABELS);
      break;
    case 0x0e: // br_table
      moveNumbers(move, LABELS, moveNumber(move, LABELS) + 1);
      break;
    case 0x10: // call
      moveNumber(move, CALLEES);
      break;
    case 0x11: // call_indirect
    case 0x1c: // select, with a type
      moveNumbers(move, OPCODES, 2);
      break;
    case 0x23: // global.get
    case 0x24: // global.set
    case 0x25: // table.get
    case 0x26: // table.set
    case 0x3f: // memory.size
    case 0x40: // memory.grow
    case 0xd0: // ref.null
    case 0xd2: // ref.func
      moveNumber(move, OPCODES);
      break;
    case 0x42: // i64.const
      moveNumber(move, WIDE_CONSTANTS);
      break;
    case 0x43: // f32.const
      moveBytes(move, WIDE_CONSTANTS, 4);
      break;
    case 0x44: // f64.const
      moveBytes(move, WIDE_CONSTANTS, 8);
      break;
    case 0xfc: {
      // Eight conversions, then operations on memories and tables, of which those that copy name two.
      const operation = move(OPCODES);
      moveNumbers(move, OPCODES, operation < 8 ? 0 : [8, 10, 12, 14].includes(operation) ? 2 : 1);
      break;
    }
    case 0xfd:
      moveVectorOperands(move, moveNumber(move, OPCODES));
      break;
  }
}

function moveVectorOperands(move: Move, operation: number): void {
  const within = (first: number, last: number) => operation >= first && operation <= last;
  if (within(0, 11) || within(84, 93)) moveAddress(move);
  // A constant or a shuffle.
  if (within(12, 13)) moveBytes(move, WIDE_CONSTANTS, 16);
  // The number of a lane.
  if (within(21, 34) || within(84, 91)) move(OPCODES);
}

/** The operands of a load or a store. Its alignment nearly always follows from its opcode. */
function moveAddress(move: Move): void {
  move(OPCODES);
  moveNumber(move, OFFSETS);
}

/** Moves a LEB128 number. Its value is right if it is unsigned and below 2^31. */
function moveNumber(move: Move, stream: number): number {
  let value = 0;
  for (let shift = 0, byte = 0x80; byte >= 0x80; shift += 7) {
    byte = move(stream);
    value |= (byte & 0x7f) << shift;
  }
  return value;
}

function moveNumbers(move: Move, stream: number, count: number): void {
  while (count-- > 0) moveNumber(move, stream);
}

function moveBytes(move: Move, stream: number, count: number): void {
  while (count-- > 0) move(stream);
}

function encodeNumber(value: number): number[] {
  return value < 0x80 ? [value] : [(value & 0x7f) | 0x80, ...encodeNumber(value >> 7)];
}
