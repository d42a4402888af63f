"use strict";
// Pages are built from elements and text nodes alone, so no text is ever read as markup.

/** el("p.muted", {title: "t"}, "text", child): empty children are dropped, and "on..." adds a listener. */
function el(name, ...parts) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const part of parts.flat(Infinity)) {
    if (part instanceof Node || typeof part === "string") element.append(part);
    else if (part && typeof part === "object") setAttributes(element, part);
  }
  return element;
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
}

function fill(element, ...children) {
  element.replaceChildren(...el("div", children).childNodes);
}

function byId(id) {
  return document.getElementById(id);
}

function embedded(id) {
  return JSON.parse(byId(id).textContent);
}

function counted(number, noun) {
  return `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;
}
