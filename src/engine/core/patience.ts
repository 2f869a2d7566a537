// How much longer this call of the executor may wait for peers, counted in looks at a flag.

let left: i32 = 0;

export function allowPolls(polls: i32): void {
  left = polls;
}

export function mayPollAgain(): boolean {
  return maySpend(1);
}

export function maySpend(polls: i32): boolean {
  left -= polls;
  return left >= 0;
}
