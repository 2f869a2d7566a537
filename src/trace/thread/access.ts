/** How well a thread can reach a trace's file, worst first. */
export const enum Access {
  /** It has had nothing to do with that trace. */
  None,
  /** The file is on another machine, to which it has no route now. */
  Away,
  /** Through the keepers of an earlier `init`. */
  Route,
  File,
}
