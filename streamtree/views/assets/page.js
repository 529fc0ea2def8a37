"use strict";
// What the scripts of every page share. Users' text enters a page only as text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

const count = (n) => n.toLocaleString("en-US", n < 1000 ? { maximumSignificantDigits: 4 } : { maximumFractionDigits: 0 });
const counted = (n, noun, plural = `${noun}s`) => `${count(n)} ${n === 1 ? noun : plural}`;
const percent = (share, digits = 1) => `${(share * 100).toFixed(digits)}%`;
// Neither a rare case nor the rest is rounded to 0% or 100%.
const exactPercent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : share < 1 && share >= 0.9995 ? ">99.9%" : percent(share));

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

function styled(made, style) {
  for (const [name, value] of Object.entries(style)) made.style.setProperty(name, value);
  return made;
}

const heading = (scope, ...children) => Object.assign(element("th", "", ...children), { scope });
