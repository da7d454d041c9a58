// Keeps what is typed into a form that has `parts.draft`, for each user, until the server has saved it.
(() => {
  const PREFIX = "llmguard draft ";
  const KEPT_MS = 7 * 24 * 3600 * 1000;
  const FIELDS = "textarea, select, input:not([type=hidden])";

  const keyFor = (name) => `${PREFIX}${document.body.dataset.user.toLowerCase()}\n${name}`;
  const read = (key) => JSON.parse(localStorage.getItem(key));
  const state = (field) => (field.type === "checkbox" ? "checked" : "value");

  function forgetSavedAndOld() {
    const saved = document.cookie.match(/(?:^|; )llmguard_saved=([^;]*)/);
    if (saved) {
      localStorage.removeItem(keyFor(decodeURIComponent(saved[1])));
      document.cookie = "llmguard_saved=; max-age=0; path=/";
    }
    for (const key of Object.keys(localStorage)) {
      if (key.startsWith(PREFIX) && read(key).time < Date.now() - KEPT_MS) localStorage.removeItem(key);
    }
  }

  function keepDraftOf(form) {
    const key = keyFor(form.elements.draft.value);
    const notice = form.querySelector("[data-restored]");
    let edits = {};

    function restore() {
      edits = read(key)?.edits ?? edits;
      for (const field of form.querySelectorAll(FIELDS)) {
        if (field.name in edits && field[state(field)] !== edits[field.name]) {
          field[state(field)] = edits[field.name];
          notice.hidden = false;
        }
      }
    }

    form.addEventListener("input", ({ target }) => {
      edits[target.name] = target[state(target)];
      localStorage.setItem(key, JSON.stringify({ time: Date.now(), edits }));
    });
    notice.querySelector("button").addEventListener("click", () => {
      edits = {};
      localStorage.removeItem(key);
      form.reset();
      notice.hidden = true;
    });
    addEventListener("storage", (event) => event.key === key && restore());
    restore();
  }

  forgetSavedAndOld();
  for (const marker of document.querySelectorAll("input[name=draft]")) keepDraftOf(marker.form);
})();
