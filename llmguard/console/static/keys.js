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
