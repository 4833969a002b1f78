// The data that `html.rs` puts in a page. Only the type checker reads this file.

type Content = Node | string | null | undefined;
type Amounts = ArrayLike<number>;

interface Counter {
  name: string;
  unit: string;
  scale: number;
  /** Whether stacks have its counts. */
  charged: boolean;
  approximate?: boolean;
  total?: number | null;
}

interface Weight extends Counter {
  /** Its place in `samples.weights`. */
  column: number;
}

interface Run {
  target: string;
  machine: string;
  started: number;
  duration: number | null;
  timed: boolean;
  knowsCpus: boolean;
  hertz: number | null;
  samples: number;
  lost: number | null;
  throttled: number;
  cutShort: number | null;
  cpuTime: number | null;
  coverage: number | null;
  complete: boolean;
  events: Counter[];
  summary: [string, string][];
  /** The filters that `export` was given, and the nanoseconds that they kept. */
  selected: { filter: string; from: number; to: number } | null;
}

interface Gap {
  kind: string;
  text: string;
  subject?: string;
  from?: number;
  to?: number;
}

interface Thread {
  name: string;
  tid: number;
  process: string;
  pid: number;
  command: string;
  parked: boolean;
}

interface Words {
  run: Run;
  gaps: Gap[];
  caveats: string[];
  metrics: { name: string; unit: string; description: string }[];
  mainWeight: number;
  /** The columns of a `--wall` recording's counters. */
  waits: { wall: number; blocked: number; preempted: number } | null;
  code: { names: string[]; libraryOf: number[]; libraries: string[] };
  /** For each function, its place in `files`. */
  fileOf: (number | null)[];
  files: string[];
  threads: Thread[];
  hasSource: boolean;
  /** For each column, how far its samples may be from their causes. */
  skids: string[];
}

interface Listing {
  function: number;
  files: string[];
  lines: [file: number | null, number: number, fn: string, text: string | null][];
  /** Those that the page has, of the function's `length`. */
  instructions: [index: number, address: string, text: string, line: number, inlined: string[], loops: string][];
  length: number;
  /** The number in `samples.site` of the first of `sites`. */
  firstSite: number;
  sites: [line: number, instruction: number | null][];
  notes: string[];
}

interface Numbers {
  /** Depth first. `own` marks the program's own code. */
  nodes: { depth: number[]; function: number[]; inlined: number[]; own: number[] };
  /** In order of time. A sample is `step` times `tick` nanoseconds after the one before. */
  samples: {
    tick: number;
    step: number[];
    cpu: number[];
    thread: number[];
    node: number[];
    site: number[];
    state: number[];
    count: number[];
    weights: number[][];
  };
  listings: Listing[];
}

/** Each metric, from the amount of each event. */
declare const formulas: ((event: (place: number) => number) => number)[];
