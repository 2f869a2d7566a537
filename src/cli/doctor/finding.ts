/** One thing that the doctor has looked at. Whatever is not `ok` says what to do. */
export type Finding = { readonly topic: string; readonly text: string } & (
  | { readonly level: 'ok' }
  | { readonly level: 'warning' | 'error'; readonly advice: string }
);

export const ok = (topic: string, text: string): Finding => ({ level: 'ok', topic, text });
export const warning = (topic: string, text: string, advice: string): Finding => ({
  level: 'warning',
  topic,
  text,
  advice,
});
export const error = (topic: string, text: string, advice: string): Finding => ({
  level: 'error',
  topic,
  text,
  advice,
});
