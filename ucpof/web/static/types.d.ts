// What the server sends, as views.py and the actions make it.

/** Empty for a text that fits no label. */
type Labels = string[];
type Kind = "example" | "random";
type Typed = Event & { currentTarget: HTMLInputElement };
type Submitted = SubmitEvent & { currentTarget: HTMLFormElement };
type Clicked = MouseEvent & { currentTarget: HTMLElement };

interface State {
  id: string;
  name: string;
  task: Task | null;
  results: Record<string, string>;
  offered: string | null;
  has_file: boolean;
  work: Work | null;
}

interface Task {
  id: string;
  name: string;
  title: string;
  state: "running" | "done" | "failed" | "cancelled";
  message: string;
  stage: string;
  done: number;
  total: number;
}

interface Work {
  file: { name: string; digest: string; rows: number };
  multi_label: boolean;
  labels: LabelInfo[];
  examples: number;
  skipped: number;
  sample: { rows: number; waiting: number; reopened: number; left: number };
  goal: number;
  outlook: Outlook | null;
  current: boolean;
  activity: string;
  problem: string;
  classifier: {
    fingerprint: string;
    summary: string;
    language_model: string | null;
    guarantee: number | null;
    wanted: number | null;
    automated: number | null;
    abstains_always: boolean;
    held_back: number;
  } | null;
}

interface LabelInfo {
  label: string;
  examples: number;
  known: boolean;
  description: string;
  group: string;
}
interface Goal {
  max_error: number;
  more_rows: number | null;
  share: number | null;
}

interface Outlook {
  rows: number;
  learnt: number;
  accuracy: number | null;
  accuracy_interval: [number, number] | null;
  goals: Goal[];
  measured: boolean;
  flaw: string;
}

interface Guess {
  labels: Labels;
  no_label: number | null;
  likeliest: [string, number][];
}

interface Card {
  kind: Kind;
  key: string;
  text: string;
  more: boolean;
  trimmed: boolean;
  copies?: number;
  guess?: Guess | null;
}

interface Cards {
  taken: boolean;
  example: Card[];
  random: Card[];
}
interface WholeText {
  original: string;
  text: string;
}
interface Row {
  key: string;
  text: string;
  more: boolean;
  copies: number;
  labels: Labels | null;
}
interface Found {
  rows: Row[];
  total: number;
  among: number;
  by_likeness: boolean;
}
interface Dispute extends Row {
  was: Labels;
  answer: Labels;
  confidence: number;
}

interface Fixes {
  check: {
    checked: number;
    disputes: Dispute[];
    labels: { label: string; texts: number; precision: number | null; recall: number | null; f1: number }[];
    merges: [string, string][];
  } | null;
  model_labels: (Row & { answer: Labels })[];
  model_labelled: number;
  set_aside: number;
  versions: { number: number; time: string; change: string; fitted: boolean; current: boolean }[];
}

interface Neighbor {
  text: string;
  label: string;
  similarity: number;
}

interface Explanation {
  prediction: { label: string; labels?: Labels; confidence: number; abstained: boolean; calibrated: boolean };
  contributions: { label: string; probability: number }[];
  answer_examples: Neighbor[];
  runner_up_examples: Neighbor[];
  reasons: string[];
  passages: string[];
}

interface ReadingOptions {
  text_columns: string[];
  format: string | null;
  sheet: string | null;
  encoding: string | null;
  separator: string | null;
  header: boolean | null;
  skip_rows: number;
}

/** Each action's result, by its name. */
interface Results {
  read: {
    name: string;
    options: ReadingOptions;
    notices: string[];
    problem?: string;
    columns?: string[];
    cells?: string[][];
    text_columns?: string[];
    rows?: number;
    texts?: number;
  };
  discover: { topics: { name: string; description: string; share: number; typical_texts: string[] }[] };
  parts: { label: string; parts: { name: string; rows: { key: string; text: string }[] }[] };
  classify: {
    name: string;
    link: string;
    file: string;
    fingerprint: string;
    guarantee: number | null;
    answered: number;
    abstained: number;
    errors: number;
    labels: [string, number][];
    warnings: string[];
  };
  trends: { link: string; of: string };
}
