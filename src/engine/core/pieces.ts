// A chunk of a list lies in several arrays, here or in a peer's heap. It is moved in runs that lie in one of each.
import { Op, Piece } from '../../plan/layout.js';
import { Box, Link, Run } from '../../transports/layout.js';
import { Scratch } from '../fixed.js';
import { get, int, low, set } from './cells.js';
import { inHeap, resolve } from './location.js';
import { moveRun, place, placeOwn } from './move.js';

/** Cells for an operand that is scattered over a peer's heap. */
const enum Loan {
  Operand,
  Link,
  /** The address of its next run in the mailbox, and the offset in that of the location to use. */
  Run,
  Field,
  /** Where in the chunk its present run ends. */
  End,
  Size,
}

let loansEnd: i32 = Scratch.Loans;

export function isListed(op: i32): boolean {
  return get(op, Op.PieceCount) !== 0;
}

/** The first array of the list that ends after `position`. */
function pieceAt(op: i32, position: f64): i32 {
  const pieces = op + int(op, Op.End);
  let first = 0;
  let last = int(op, Op.PieceCount) - 1;
  while (first < last) {
    const middle = (first + last) >> 1;
    if (get(pieces + middle * Piece.Size, Piece.End) > position) last = middle;
    else first = middle + 1;
  }
  return pieces + first * Piece.Size;
}

/** Whether a mailbox has room to list the arrays in which `count` elements lie. */
export function fitsMailbox(op: i32, link: i32, position: f64, count: i32): boolean {
  const runs = (pieceAt(op, position + ((count - 1) as f64)) - pieceAt(op, position)) / Piece.Size + 1;
  return Box.Runs + runs * Run.Bytes <= int(link, Link.MailboxBytes);
}

/** Lists them. `lent` is the cell of a piece that says where the peer is to read. */
export function postRuns(op: i32, box: i32, lent: Piece, position: f64, count: i32): void {
  const end = position + (count as f64);
  for (let start = position, piece = pieceAt(op, position), run = box + Box.Runs; start < end; piece += Piece.Size) {
    const stop = min<f64>(end, get(piece, Piece.End));
    if (stop === start) continue;
    const offset = start * get(op, Op.Width);
    store<f64>(run, stop - position, Run.End);
    store<f64>(run, inHeap(get(piece, lent) + offset), Run.At);
    store<f64>(run, inHeap(get(piece, Piece.OutputHeap) + offset), Run.ReplyAt);
    run += Run.Bytes;
    start = stop;
  }
}

export function forgetLoans(): void {
  loansEnd = Scratch.Loans;
}

/** Takes an operand from the runs in a peer's mailbox. */
export function borrowRuns(operand: i32, link: i32, box: i32, field: Run): void {
  set(loansEnd, Loan.Operand, operand as f64);
  set(loansEnd, Loan.Link, link as f64);
  set(loansEnd, Loan.Run, (box + Box.Runs) as f64);
  set(loansEnd, Loan.Field, field as f64);
  set(loansEnd, Loan.End, 0);
  loansEnd += Loan.Size;
}

/** Places the borrowed operands whose next run starts at `done`, and says where the first of all their runs ends. */
function placeLoans(op: i32, done: f64): f64 {
  let first: f64 = Infinity;
  for (let loan: i32 = Scratch.Loans; loan < loansEnd; loan += Loan.Size) {
    if (get(loan, Loan.End) === done) {
      const run = int(loan, Loan.Run);
      const end = load<f64>(run, Run.End);
      const location = load<f64>(run + int(loan, Loan.Field));
      place(int(loan, Loan.Operand), resolve(op, int(loan, Loan.Link), location, low(end - done) * int(op, Op.Width)));
      set(loan, Loan.Run, (run + Run.Bytes) as f64);
      set(loan, Loan.End, end);
    }
    first = min<f64>(first, get(loan, Loan.End));
  }
  return first;
}

/** Moves `count` elements. `position` is where they start in this rank's arrays, which matters if those are a list. */
export function move(op: i32, position: f64, count: i32): void {
  const listed = isListed(op);
  if (!listed && loansEnd === Scratch.Loans) {
    moveRun(op, count);
    return;
  }
  let piece = listed ? pieceAt(op, position) : 0;
  for (let done: f64 = 0; done < (count as f64); ) {
    let stop = min<f64>(count as f64, placeLoans(op, done));
    if (listed) {
      while (get(piece, Piece.End) <= position + done) piece += Piece.Size;
      stop = min<f64>(stop, get(piece, Piece.End) - position);
      const offset = (position + done) * get(op, Op.Width);
      placeOwn(get(piece, Piece.Input) + offset, get(piece, Piece.Output) + offset);
    }
    moveRun(op, low(stop - done));
    done = stop;
  }
}
