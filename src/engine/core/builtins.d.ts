// What this folder uses of AssemblyScript, which compiles it to WebAssembly, declared for the type checker.

type u8 = number;
type i32 = number;
type i64 = number;
type f64 = number;
type v128 = { readonly bits: 128 };

declare function load<T>(address: i32, offset?: i32): T;
declare function store<T>(address: i32, value: T, offset?: i32): void;
declare function reinterpret<T>(value: number): T;
declare function min<T>(a: T, b: T): T;
declare function max<T>(a: T, b: T): T;
declare function abs<T>(value: T): T;
declare function ceil<T>(value: T): T;

declare namespace atomic {
  function load<T>(address: i32, offset?: i32): T;
  function store<T>(address: i32, value: T, offset?: i32): void;
  function xchg<T>(address: i32, value: T, offset?: i32): T;
}
