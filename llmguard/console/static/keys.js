const TAKES_TEXT = "input:not([type=checkbox]), textarea, select";

// A key presses the control that names it in `data-key`, or moves into it if it takes text.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches(TAKES_TEXT)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches(TAKES_TEXT)) control.focus();
  else control.click();
});

// A double click sends a form once. A page that is still here a while later, as after a download, may send again.
const RESEND_MS = 5000;
let sentAt = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post" || event.defaultPrevented) return;
  if (event.timeStamp - sentAt < RESEND_MS) event.preventDefault();
  else sentAt = event.timeStamp;
});
addEventListener("pageshow", () => (sentAt = -Infinity));
