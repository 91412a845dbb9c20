// The filter has the rules of operations/filters.py. The address holds the suite, its filter and the open case.
const KINDS = ["regressed", "disputed", "failed", "error", "flaky", "awaiting", "decided", "overruled", "fixed", "passed"];
const TERM = /(?:(is|category|tag|cause|id|cell|variant|by):)?(?:"((?:[^"]|"")*)"?|'([^']*)'(?!\S)|(\S*))/gi;
const fold = (text) => text.toUpperCase().toLowerCase(); // so that ß finds ss

function parse(text) {
  const terms = [];
  for (const [, prefix = "", double = "", single, bare] of text.matchAll(TERM)) {
    const field = prefix.toLowerCase();
    const value = double.replaceAll('""', '"') || single || bare;
    if (!value) continue;
    // A half-typed `is:` is completed where it can be, and else left out.
    const kinds = field === "is" ? KINDS.filter((kind) => kind.startsWith(fold(value))) : [];
    if (kinds.length <= 1) terms.push({ field, value: kinds[0] ?? value });
  }
  return terms;
}

class Case {
  constructor(element) {
    this.element = element;
    this.id = element.querySelector("summary b").textContent;
    this.variants = new Map();
  }

  // What the filter may ask about one variant's answers. Null where the run has no such variant.
  about(variant) {
    if (!this.variants.has(variant)) {
      const found = Object.entries(JSON.parse(this.element.dataset.filter)).find(([name]) => fold(name) === variant);
      this.variants.set(variant, found ? this.read(...found) : null);
    }
    return this.variants.get(variant);
  }

  read(variant, { terms, merits }) {
    const words = [this.id, ...[...this.element.querySelectorAll(".input, .remark")].map((part) => part.textContent)];
    for (const side of this.element.querySelectorAll(".side")) {
      for (const answer of side.dataset.variant === variant ? side.querySelectorAll(".answer") : []) {
        words.push(answer.querySelector(".output").textContent, answer.dataset.reason ?? "");
      }
    }
    return { terms: terms.map(fold), merits, words: fold(words.join("\n")) };
  }
}

class Suite {
  constructor(section) {
    this.name = new URLSearchParams(section.id).get("suite");
    this.box = section.querySelector(".cases");
    this.search = this.box.querySelector("input");
    this.buttons = [...this.box.querySelectorAll(".filter button")];
    this.cases = [...this.box.querySelectorAll(".case")].map((element) => new Case(element));
    this.order = this.cases;
    this.applied = "";
    for (const part of this.box.querySelectorAll(".filter, .help")) part.hidden = false;

    // One step back undoes all that was typed in one go.
    this.search.addEventListener("input", () => this.choose(this.search.value, history.state === "typing", "typing"));
    this.search.addEventListener("change", () => history.replaceState(null, ""));
    for (const button of this.buttons) button.addEventListener("click", () => this.choose(button.value));
    for (const { element, id } of this.cases) {
      element.querySelector("summary").addEventListener("click", () => this.remember(element.open ? null : id, element.open));
    }
  }

  choose(filter, replace = false, state = null) {
    this.filter(filter);
    this.remember(null, replace, state);
    // The filter stays at the top of the window, so the first match may be above it.
    if (this.box.getBoundingClientRect().top < 0) this.box.scrollIntoView();
  }

  remember(caseId, replace, state = null) {
    const address = new URLSearchParams({ suite: this.name });
    if (this.applied) address.set("filter", this.applied);
    if (caseId !== null) address.set("case", caseId);
    history[replace ? "replaceState" : "pushState"](state, "", `#${address}`);
  }

  test({ field, value }, variant) {
    const wanted = fold(value);
    const term = `${field}:${wanted}`;
    const has = (entry) => entry.about(variant).terms.includes(term);
    if (field === "") return (entry) => entry.about(variant).words.includes(wanted);
    if (field === "id") return (entry) => [value, ...value.split(",")].includes(entry.id);
    if (field !== "cause" || this.cases.some(has)) return has;
    return (entry) => entry.about(variant).terms.some((own) => own.startsWith("cause:") && own.includes(wanted, 6));
  }

  filter(text) {
    if (this.search.value !== text) this.search.value = text;
    this.applied = text;
    const terms = parse(text);
    const valueOf = (field) => terms.find((term) => term.field === field)?.value;
    const variant = fold(valueOf("variant") ?? "reference");
    const conditions = terms.filter(({ field }) => field !== "variant" && field !== "by");
    const isKnown = this.cases.length > 0 && this.cases[0].about(variant) !== null;
    const tests = isKnown ? conditions.map((term) => this.test(term, variant)) : [() => false];
    let shown = 0;
    for (const entry of this.cases) {
      entry.element.hidden = !tests.every((holds) => holds(entry));
      if (!entry.element.hidden) shown += 1;
    }
    this.sort(isKnown ? valueOf("by") : undefined, variant);
    for (const button of this.buttons) button.setAttribute("aria-pressed", button.value === text.trim());
    const counted = `${shown.toLocaleString("en")} of ${this.cases.length.toLocaleString("en")}`;
    this.box.querySelector("output").textContent = terms.length ? counted : "";
  }

  sort(metric, variant) {
    const merit = (entry) => entry.about(variant).merits[metric] ?? Number.MAX_VALUE;
    const order = metric ? [...this.cases].sort((one, other) => merit(one) - merit(other)) : this.cases;
    if (order !== this.order) this.box.querySelector(".list").append(...order.map((entry) => entry.element));
    this.order = order;
  }
}

const suites = [...document.querySelectorAll("section")].filter((s) => s.querySelector(".cases")).map((s) => new Suite(s));

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  const named = suites.find((suite) => suite.name === address.get("suite"));
  const chosen = named ?? (address.has("suite") ? undefined : suites[0]);
  for (const suite of suites) suite.filter(suite === chosen ? (address.get("filter") ?? "") : "");
  const linked = chosen?.cases.find((entry) => entry.id === address.get("case"))?.element;
  if (linked) {
    linked.hidden = false;
    linked.open = true;
    linked.scrollIntoView();
  } else if (address.has("filter")) {
    chosen?.box.scrollIntoView();
  }
}

// Long text is cut where a button says so. Without a script, it shows whole.
function cutLongText(container) {
  const shown = [...container.querySelectorAll(".text, .steps .row")].filter((part) => part.offsetHeight > 0);
  const long = shown.filter((part) => !part.dataset.measured && part.offsetHeight > (part.matches(".row") ? 200 : 400));
  for (const part of long) {
    part.dataset.measured = "yes";
    const button = document.createElement("button");
    button.className = "more";
    const toggle = () => (button.textContent = part.classList.toggle("cut") ? "more" : "less");
    button.addEventListener("click", toggle);
    toggle();
    part.after(button);
  }
}

function showRepeatedImages(container) {
  for (const image of container.querySelectorAll("img[data-same-as]:not([src])")) {
    image.src = document.querySelector(`img[data-image="${CSS.escape(image.dataset.sameAs)}"]`).src;
  }
}

function prepare(opened) {
  if (!opened.open) return;
  cutLongText(opened);
  showRepeatedImages(opened);
}

document.addEventListener("toggle", (event) => prepare(event.target), true);
document.querySelectorAll(".case[open]").forEach(prepare);
// After Back or a reload, the address says where to look, and the browser's own guess would undo that.
if (location.hash) history.scrollRestoration = "manual";
addEventListener("popstate", followAddress);
followAddress();
