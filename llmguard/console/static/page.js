// A double click sends a form once. A page that is still here a while later may send again.
const RESEND_MS = 5000;
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - sentAt < RESEND_MS) event.preventDefault();
  else sentAt = event.timeStamp;
});
addEventListener("pageshow", () => (sentAt = -Infinity));

// An element with `data-replace` is replaced by the HTML at that address, `data-after` seconds from now.
function replaceLater(element) {
  setTimeout(async () => {
    const response = await fetch(element.dataset.replace);
    if (!response.ok || response.redirected) return;
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").body.firstElementChild;
    element.replaceWith(fresh);
    if (fresh.dataset.replace) replaceLater(fresh);
  }, 1000 * (element.dataset.after ?? 0));
}
document.querySelectorAll("[data-replace]").forEach(replaceLater);

// A page that answers a refused form takes its usual address, so that it can be reloaded and returned to.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address);

// What would fill a phone's screen starts folded there.
if (matchMedia("(max-width: 760px)").matches) {
  for (const details of document.querySelectorAll("details[data-fold-on-phone]")) details.open = false;
} else {
  // Unlike `autofocus`, this leaves the top of the page in view.
  document.querySelector("[data-focus]")?.focus({ preventScroll: true });
}
