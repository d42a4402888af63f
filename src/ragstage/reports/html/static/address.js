"use strict";
// A page's state is the parameters in its address, so that a link, a reload and Back all show the same view.
// What the server draws follows the "?". What a script draws follows the "#section?", which works in a file too.

function parametersOf(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return new URLSearchParams(pairs.filter(([, value]) => value != null && value !== ""));
}

function address(path, values) {
  return `${path}?${parametersOf(values)}`;
}

/** Calls `draw(parameters, isJump)` now and whenever they change. Returns the function that changes them. */
function keepInAddress(section, draw) {
  const start = `#${section}?`;
  const isOurs = () => location.hash.startsWith(start);
  const current = () => new URLSearchParams(isOurs() ? location.hash.slice(start.length) : "");
  // Back and reload restore the scroll position, and only an address that is new to the history jumps.
  const follow = () => {
    const isJump = isOurs() && !history.state;
    if (isJump) history.replaceState({}, "");
    draw(current(), isJump);
  };
  window.addEventListener("hashchange", follow);
  document.addEventListener("click", (event) => {
    if (isOurs() && event.target.closest("a")?.href === location.href) draw(current(), true);
  });
  follow();

  /** Changes in a row with the same `step`, such as the letters of a word, take one Back to undo. */
  return (values, { step, isJump = false } = {}) => {
    const isSameStep = step && history.state?.step === step;
    history[isSameStep ? "replaceState" : "pushState"]({ step }, "", `${start}${parametersOf(values)}`);
    draw(current(), isJump);
  };
}

// After Back, a browser refills a picker with the choice that led away, above this address's figures.
window.addEventListener("pageshow", () => {
  for (const field of document.querySelectorAll("[data-submit][name]")) field.form.reset();
});
