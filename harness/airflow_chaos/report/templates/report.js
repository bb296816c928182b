// The page is complete without this. It adds filters, a theme switch, keys and printing.
const byId = (id) => document.getElementById(id);
const scenarios = [...document.querySelectorAll(".scenario")];
const summaries = scenarios.map((scenario) => scenario.firstElementChild.textContent.toLowerCase());
const filters = ["search", "verdict", "dag"].map(byId);
const [search, verdict, dag] = filters;
const shown = () => scenarios.filter((scenario) => !scenario.hidden);

function applyFilters() {
  const words = search.value.toLowerCase().split(/\s+/);
  scenarios.forEach((scenario, index) => {
    scenario.hidden =
      (verdict.value !== "" && scenario.dataset.verdict !== verdict.value) ||
      (dag.value !== "" && scenario.dataset.dag !== dag.value) ||
      !words.every((word) => summaries[index].includes(word));
  });
  byId("shown").value = `${shown().length} of ${scenarios.length}`;
}

function reveal(hash) {
  const scenario = scenarios.find((candidate) => `#${encodeURI(candidate.id)}` === hash);
  if (!scenario) return;
  if (scenario.hidden) {
    filters.forEach((filter) => (filter.value = ""));
    applyFilters();
  }
  scenario.open = true;
  scenario.scrollIntoView();
  scenario.firstElementChild.focus({ preventScroll: true });
}

filters.forEach((filter) => filter.addEventListener("input", applyFilters));
addEventListener("hashchange", () => reveal(location.hash));
// Following the same link twice changes no hash.
addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) reveal(location.hash);
});

byId("expand").addEventListener("click", ({ target }) => {
  const open = target.textContent === "Open all";
  shown().forEach((scenario) => (scenario.open = open));
  target.textContent = open ? "Close all" : "Open all";
});

function setTheme(theme) {
  document.documentElement.style.colorScheme = theme;
  byId("theme").textContent = theme === "dark" ? "Light theme" : "Dark theme";
}
byId("theme").addEventListener("click", () =>
  setTheme(document.documentElement.style.colorScheme === "dark" ? "light" : "dark"),
);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (event.key === "/") {
    event.preventDefault();
    search.focus();
  }
  const step = { j: 1, k: -1 }[event.key];
  if (step) {
    const list = shown();
    list[list.indexOf(event.target.closest(".scenario")) + step]?.firstElementChild.focus();
  }
});

let openedForPrint = [];
addEventListener("beforeprint", () => {
  const wanted = ":is([data-verdict=fail], [data-verdict=inconclusive], [data-verdict=caught], #settings, #advice details)";
  openedForPrint = [...document.querySelectorAll(`${wanted}:not([open]), ${wanted} .finding details:not([open])`)];
  openedForPrint.forEach((details) => (details.open = true));
});
addEventListener("afterprint", () => openedForPrint.forEach((details) => (details.open = false)));

byId("filters").hidden = byId("theme").hidden = false;
setTheme(matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
applyFilters();
// Any earlier, and the browser's own jump to the fragment would take the focus away.
addEventListener("load", () => reveal(location.hash));
