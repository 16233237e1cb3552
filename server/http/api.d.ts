// The parts of the API's responses that the page uses, as docs/api.md describes them. Used only to type-check its
// scripts. The members' listener omits the optional fields.

type Severity = "ok" | "idle" | "warning" | "error";
type BlockStatus = "pending" | "accepted" | "rejected" | "orphaned" | "mature";
type WorkerState = "mining" | "starting" | "stalled" | "quiet" | "rejected" | "refused" | "offline";

interface Unit { ticker: string; decimals: number }

interface Finding {
  topic: "proof" | "nodes" | "upstream" | "work" | "ledger" | "workers" | "payouts" | "auxiliary" | "devices";
  severity: Severity; summary: string; detail?: string; advice: string;
}

interface PoolNode {
  url: string; healthy: boolean; responds: boolean; in_use: boolean; problem: string; height: number;
  since: number | null;
}

interface AuxiliaryChain { name: string; address: string; node: PoolNode; seconds_to_block: number | null }

interface Upstream {
  url: string; user: string; connected: boolean; selected: boolean; problem: string; warning: string;
  sent: number; accepted: number; rejected: number; dropped: number; accepted_work: number;
}

interface Device {
  id: string; name: string; state: "starting" | "ready" | "retired"; validates: boolean; mines: boolean;
  hashrate: number; batches: number; validated: number; hardware_errors: number; problem: string;
}

interface Listener { address?: string; port: number; tls: boolean; protocol: "v1" | "v2" }
interface ShareTotals { accepted: number; rejected: number; best_difficulty: number }

interface Status {
  version: string; time: number; started: number; hashrate: number; authority_key: string;
  health: Finding & { checks: Finding[] };
  workers: ShareTotals & {
    states: Record<WorkerState, number>; failing: number; hashrate: number; last_share: number | null;
  };
  coin: Unit & { name: string; algorithm: string; network: string; maturity: number };
  work: {
    source: "none" | "node" | "upstream"; height: number; transactions: number; difficulty: number;
    seconds_to_block: number | null;
  };
  proof: { state: "pending" | "proven" | "unproven" | "failed"; reason?: string };
  payout: { mode: "solo" | "pplns"; window: number };
  stratum: { listeners: Listener[]; host?: string; needs_password: boolean };
  shares?: ShareTotals; nodes?: PoolNode[]; auxiliary?: AuxiliaryChain[]; devices?: Device[];
  upstream?: { shares: number; work: number } | null; upstreams?: Upstream[];
}

interface Address {
  address: string; status: "valid" | "not_allowed" | "invalid" | "unverified"; active: boolean; problem: string;
}

interface Output {
  role: "finder" | "window" | "fee" | "required" | "commitment"; address: string; amount: number; script: string;
}

interface Payment { address: string; work: number; amount: number; owed: number; carried: number; reason: string }

interface Coinbase {
  size_limit: number; default: boolean; paid_addresses: number; omitted_addresses: number; payments: Payment[];
}

interface PayoutWindow { size: number; work: number; addresses: number; payments: Payment[] }

interface PoolWorker extends ShareTotals {
  name: string; label: string; address: string; state: WorkerState; hashrate: number; last_share: number | null;
  refusal: string; refusal_time: number | null; source?: string; agent: string; protocol: string;
  auxiliary_addresses: string;
}

interface Block {
  chain: string; height: number; hash: string; status: BlockStatus; reason: string; confirmations: number;
  time: number; worker?: string; reward: number; effort: number | null; amount?: number;
}

interface Chain extends Unit {
  name: string; maturity: number; round_start: number | null; effort: number | null; mature: number; immature: number;
  member?: {
    address: string; pending_address: string; window_share: number; pays_finder: boolean;
    next_payment: number | null; balance: number; omission: string; reason: string;
  };
}

interface Adjustment {
  time: number; kind: "move" | "settle"; chain: string; amount: number; outgoing: boolean;
  from?: string; to?: string; note?: string;
}

interface HashrateHistory {
  start: number; end: number; since: number; period: number; hashrates: number[]; average: number;
}
