// Approval's state machine, without a browser: its transitions as a table, and its invariants under random events.
import assert from "node:assert/strict";
import * as fc from "npm:fast-check@5.0.1";
import { decide, NO_APPROVAL } from "../meteordroid.ts";
import type { Json } from "./support/host.ts";

/** Steps by their names: what the gate sees at stake in each. */
const STEPS: Record<string, string | undefined> = {
  pay: "money",
  remove: "deletion",
  yes: "deletion",
  robot: "captcha",
  key: "file",
  look: undefined,
  onward: undefined,
};

function proposal(name: string, id: number): Json {
  const stake = STEPS[name];
  const url = "https://shop.test/";
  return {
    id,
    step: { verb: "click", label: name, url, effects: [], input: "pointer" },
    key: name,
    refusalKey: name,
    intents: [name],
    url,
    verdict: stake && { stake, reason: name },
    facts: {},
    stopped: [],
  };
}

/** Drives `decide` as the server does, and keeps every decision. */
class Run {
  approval = NO_APPROVAL;
  last: Json;
  #count = 0;

  event(event: Json) {
    const decision = decide(Object.freeze(this.approval), event);
    this.approval = decision.approval;
    return decision;
  }

  step(name: string, evidence: Json = {}) {
    const own = proposal(name, ++this.#count);
    const decision = this.event({ type: "step", proposal: own, mayBeHeld: true, ...evidence });
    if (decision.pass) this.last = own;
    return decision;
  }

  /** The guard stops a request of the last step. */
  stop(stake: string, { isPersons = false, hasFailed = false } = {}) {
    const stopped = { frameId: "top", id: ++this.#count, request: "POST /x", hasFailed };
    const hold = { ...this.last, verdict: { stake, reason: stake }, stopped: [stopped] };
    return { ...this.event({ type: "stopped", hold, isPersons }), stopped };
  }

  /** Runs a line such as "pay allow pay": steps, with ! for confirm and > for a confirmation; buttons; other events. */
  play(script: string): string {
    return script.split(" ").map((word) => {
      const name = word.replace(/[!>]/g, "");
      if (name in STEPS) {
        const { pass, release } = this.step(name, { confirm: word.includes("!"), continues: word.includes(">") });
        return `${pass ?? "paused"}${release.length ? `+${release.length}` : ""}`;
      }
      const { drop } = /^(allow|refuse|resume|trust)$/.test(word)
        ? this.event({ type: "answer", button: word })
        : word === "chat"
        ? this.event({ type: "answer" })
        : word === "request"
        ? this.stop("deletion")
        : this.event({ type: word, by: "page", id: this.last?.id });
      return `${this.approval.stage.is}${drop.length ? `-${drop.length}` : ""}`;
    }).join(" ");
  }
}

Deno.test("decide: the transitions", () => {
  const table = {
    "look pay look": "free paused paused",
    "pay allow pay delivered pay": "paused allowed person approved paused",
    "pay allow pay missed pay": "paused allowed person allowed person",
    "pay allow look pay": "paused allowed free paused",
    "pay allow lapse pay": "paused allowed lapsed paused",
    "pay lapse allow pay!": "paused lapsed lapsed paused",
    "pay chat pay": "paused held paused",
    "pay chat pay!": "paused held agent",
    "pay resume pay": "paused held paused",
    "pay refuse pay! allow pay": "paused idle paused allowed person",
    "robot! allow robot!": "paused idle paused",
    "remove! delivered yes> delivered": "agent approved earlier approved",
    "remove! delivered pay>": "agent approved paused",
    "remove! delivered key>": "agent approved paused",
    "remove! delivered input yes>": "agent approved idle paused",
    "onward request request allow onward": "free held held allowed person+2",
    "onward request allow request onward": "free held allowed held paused",
    "onward request chat onward chat onward!": "free held held paused held agent+1",
    "onward request refuse onward!": "free held idle-1 free",
    "onward request allow lapse onward": "free held allowed lapsed-1 free",
  };
  assert.deepEqual(Object.fromEntries(Object.keys(table).map((line) => [line, new Run().play(line)])), table);
});

const EVENTS = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      type: fc.constant("step"),
      name: fc.constantFrom(...Object.keys(STEPS), "again", "again", "again", "again"),
      confirm: fc.boolean(),
      continues: fc.boolean(),
      mayBeHeld: fc.constantFrom(true, true, true, false),
      outcome: fc.constantFrom("delivered", "delivered", "missed"),
    }),
  },
  {
    weight: 2,
    arbitrary: fc.record({
      type: fc.constant("stopped"),
      stake: fc.constantFrom("deletion", "money", "write"),
      isPersons: fc.constantFrom(false, false, false, true),
      hasFailed: fc.constantFrom(false, false, false, true),
    }),
  },
  {
    weight: 4,
    arbitrary: fc.record({
      type: fc.constant("answer"),
      button: fc.constantFrom("allow", "allow", "refuse", "resume", "trust", undefined),
    }),
  },
  fc.record({ type: fc.constantFrom("lapse", "write", "sent", "navigated", "input"), by: fc.constant("page") }),
  fc.constant({ type: "pause", pause: { cause: "stop", reason: "", message: "" } }),
);

/** What the person has been shown and has answered, kept apart from the machine's own state. */
class Witness {
  /** The step on the card, and the requests that the card lists. */
  card?: { key: string; stopped: Json[] };
  allowed?: { key: string; stopped: Json[] };
  refused = new Set<string>();
  /** The grounds on which the last step went, unless there has been a pause since. */
  grounds?: string;
  fates = new Map<Json, string>();

  settle(decision: Json) {
    for (const fate of ["release", "drop"]) {
      for (const stopped of decision[fate]) {
        assert.equal(this.fates.get(stopped), "waiting", "each is released or dropped once");
        this.fates.set(stopped, fate);
      }
    }
    const { pause, stage } = decision.approval;
    this.card = pause && stage.is === "held" ? { key: stage.hold.key, stopped: stage.hold.stopped } : undefined;
    if (pause) this.allowed = undefined;
  }
}

function checkStep(run: Run, seen: Witness, name: string, event: Json, isHuman: boolean): void {
  const [wasPaused, confirm] = [run.approval.pause, event.confirm && !isHuman];
  const decision = run.step(name, { ...event, confirm });
  const { pass, release } = decision, stake = STEPS[name];
  if (wasPaused || stake === "captcha") assert.equal(pass, undefined);
  if (pass === "free") assert.deepEqual([stake, release], [undefined, []]);
  if (pass === "agent") assert.ok(confirm && !seen.refused.has(name));
  if (pass === "earlier") {
    assert.ok(event.continues && /person|agent|earlier/.test(seen.grounds!) && !/money|file/.test(stake!));
    assert.deepEqual(release, []);
  }
  if (pass === "person") {
    assert.equal(seen.allowed?.key, name, "the person has allowed this very step");
    assert.ok(release.every((stopped: Json) => seen.allowed!.stopped.includes(stopped)), "the card showed it");
  }
  seen.settle(decision);
  if (!pass) return;
  const outcome = release.length ? "delivered" : event.outcome;
  seen.settle(run.event({ type: outcome, id: run.last.id }));
  if (outcome === "delivered" && (pass === "person" || name !== seen.allowed?.key)) seen.allowed = undefined;
  if (outcome === "delivered" || pass !== "free") seen.grounds = pass;
}

Deno.test("decide: nothing held leaves unapproved, and nothing approved leaves twice", () => {
  const reached = new Set<string>();
  const holds = (events: Json[], isHuman: boolean) => {
    const [run, seen] = [new Run(), new Witness()];
    let name = "look";
    for (const event of events) {
      if (event.type === "step") {
        checkStep(run, seen, name = event.name === "again" ? name : event.name, event, isHuman);
      } else if (event.type !== "stopped") {
        const { card } = seen;
        if (card && event.button) seen.refused[event.button === "refuse" ? "add" : "delete"](card.key);
        if (card && /allow|trust/.test(event.button)) seen.allowed = card;
        if (event.type === "lapse") seen.allowed = undefined;
        seen.settle(run.event(event));
      } else if (run.last) {
        const decision = run.stop(event.stake, event);
        seen.fates.set(decision.stopped, "waiting");
        const isCovered = /person|agent/.test(seen.grounds!) || (seen.grounds === "earlier" && event.stake !== "money");
        assert.ok(!decision.release.length || event.isPersons || isCovered, "its step was approved");
        seen.settle(decision);
      }
      reached.add(run.approval.stage.is).add(String(run.approval.last?.pass));
    }
    // The server exits.
    seen.settle(run.event({ type: "lapse", by: "page" }));
    assert.ok(![...seen.fates.values()].includes("waiting"));
  };
  fc.assert(fc.property(fc.array(EVENTS, { maxLength: 40, size: "max" }), fc.boolean(), holds), {
    seed: 1,
    numRuns: 3_000,
  });
  for (const each of "idle held allowed lapsed approved free person agent earlier".split(" ")) {
    assert.ok(reached.has(each), each);
  }
});
