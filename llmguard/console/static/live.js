// Keeps a page current. It fetches the page again, swaps in each `data-live` part, and shows how old they are.
const REFRESH_MS = 10_000;
const TIMEOUT_MS = 30_000;
const CONTROLS = "a, button, summary";

const age = document.getElementById("age");
let updatedAt = Date.now();
let triedAt = updatedAt;
let fetching = false;
let trouble = "";

function isInUse(part) {
  const choosing = [...part.querySelectorAll("select")].some(
    (select) => select === document.activeElement || select.selectedIndex !== defaultIndex(select),
  );
  return choosing || part.matches(":active");
}

function defaultIndex(select) {
  return Math.max([...select.options].findIndex((option) => option.defaultSelected), 0);
}

// What the reader has opened, scrolled to or focused stays so.
function swap(old, fresh) {
  const opened = new Map([...old.querySelectorAll("details")].map((details) => [details.dataset.name, details.open]));
  const scrolled = [...old.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  const focused = [...old.querySelectorAll(CONTROLS)].indexOf(document.activeElement);
  for (const details of fresh.querySelectorAll("details")) details.open = opened.get(details.dataset.name) ?? details.open;
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  fresh.querySelectorAll(CONTROLS)[focused]?.focus({ preventScroll: true });
}

async function refresh() {
  const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.redirected) return "your session has ended, so reload the page to sign in";
  if (!response.ok) return `llmguard answered with the status ${response.status}`;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    if (!isInUse(part)) swap(part, page.getElementById(part.id));
  }
  document.title = page.title;
  updatedAt = Date.now();
  return "";
}

function showAge() {
  const seconds = Math.round((Date.now() - updatedAt) / 1000);
  const ago = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  age.textContent = trouble ? `Out of date by ${ago}: ${trouble}` : `Updated ${ago} ago`;
  age.className = trouble ? "notice warn" : "muted small";
}

async function tick() {
  if (!fetching && !document.hidden && Date.now() - triedAt >= REFRESH_MS) {
    fetching = true;
    trouble = await refresh().catch(() => "llmguard does not answer");
    triedAt = Date.now();
    fetching = false;
  }
  showAge();
}

setInterval(tick, 1000);
document.addEventListener("visibilitychange", tick);
showAge();
