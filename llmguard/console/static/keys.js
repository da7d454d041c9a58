// A key presses the control that names it in `data-key`, or moves into it if it takes text.
// Digits are gathered into a number, which presses the button that names it in `data-number`.
const TAKES_TEXT = "input:not([type=checkbox]), textarea, select";
const NEXT_DIGIT_MS = 1500;

let typed = "";
let waiting;

function forgetNumber() {
  clearTimeout(waiting);
  typed = "";
  document.querySelector(".typed")?.classList.remove("typed");
}

function typeNumber(number) {
  forgetNumber();
  const begun = [...document.querySelectorAll(`[data-number^="${number}"]`)];
  const exact = begun.find((button) => button.dataset.number === number);
  if (begun.every((button) => button === exact)) return exact?.click();
  // "1" may be the start of "10".
  typed = number;
  exact?.classList.add("typed");
  waiting = setTimeout(pressTyped, NEXT_DIGIT_MS);
}

function pressTyped() {
  const button = document.querySelector(".typed");
  forgetNumber();
  button?.click();
}

document.addEventListener("pointerdown", forgetNumber);
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || event.key === "Shift") return;
  if (event.target.matches(TAKES_TEXT)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (/^[-\d]$/.test(event.key)) return typeNumber(typed + event.key);
  if (typed && event.key === "Enter") {
    event.preventDefault();
    return pressTyped();
  }
  forgetNumber();
  const control = document.querySelector(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.matches(TAKES_TEXT)) control.focus();
  else control.click();
});
