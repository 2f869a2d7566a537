const pad = (value: number, width = 2) => String(value).padStart(width, '0');
const inEnglish = (date: Date, options: Intl.DateTimeFormatOptions) => date.toLocaleString('en-US', options);

function zoneOffset(date: Date): string {
  const minutes = Math.abs(date.getTimezoneOffset());
  return `${date.getTimezoneOffset() > 0 ? '-' : '+'}${pad(Math.floor(minutes / 60))}${pad(minutes % 60)}`;
}

const CONVERSIONS: Record<string, (date: Date) => string> = {
  Y: (date) => String(date.getFullYear()),
  y: (date) => pad(date.getFullYear() % 100),
  m: (date) => pad(date.getMonth() + 1),
  b: (date) => inEnglish(date, { month: 'short' }),
  d: (date) => pad(date.getDate()),
  e: (date) => String(date.getDate()).padStart(2),
  a: (date) => inEnglish(date, { weekday: 'short' }),
  H: (date) => pad(date.getHours()),
  M: (date) => pad(date.getMinutes()),
  S: (date) => pad(date.getSeconds()),
  s: (date) => String(Math.floor(date.getTime() / 1000)),
  z: zoneOffset,
  F: (date) => formatTimestamp('%Y-%m-%d', date.getTime()),
  D: (date) => formatTimestamp('%m/%d/%y', date.getTime()),
  T: (date) => formatTimestamp('%H:%M:%S', date.getTime()),
  R: (date) => formatTimestamp('%H:%M', date.getTime()),
  '%': () => '%',
};

/** Milliseconds since the epoch, with a fraction unless the clock was set or the machine slept since start-up. */
function now(): number {
  const fine = performance.timeOrigin + performance.now();
  const wall = Date.now();
  return Math.abs(fine - wall) < 10 ? fine : wall;
}

/** Formats local time as `strftime` does, plus `%1f` to `%9f` for fractions of a second and `_` for a space. */
export function formatTimestamp(format: string, milliseconds = now()): string {
  const date = new Date(milliseconds);
  const nanoseconds = pad(Math.floor((milliseconds % 1000) * 1e6), 9);
  return format.replaceAll('_', ' ').replace(/%(?:([1-9])f|(.))/g, (sequence, digits, letter) => {
    return digits ? nanoseconds.slice(0, Number(digits)) : (CONVERSIONS[letter]?.(date) ?? sequence);
  });
}
