"use strict";
// Text from the input reaches the page only through textContent and fillText, so it stays text.
const data = JSON.parse(document.getElementById("data").textContent);

// Going through capitals makes ß and ss alike, and the Turkish ı and i. Lowering İ leaves a dot behind.
const caseless = text => text.normalize("NFKC").toLowerCase().toUpperCase().toLowerCase().replaceAll("i\u0307", "i").replaceAll("ς", "σ");
const unaccented = text => caseless(text).normalize("NFD").replace(/[\u0300-\u036f]/g, "");

// Finds the items with a text that holds every word of a query: exact matches first, then those that start with it.
function finder(items, textsOf) {
  let indexed = null;
  return query => {
    indexed ??= items.map(item => ({ item, texts: textsOf(item).map(caseless), whole: unaccented(textsOf(item).join(" ")) }));
    const wanted = caseless(query).trim().replace(/^[#@]/, "");
    const plain = unaccented(wanted);
    const words = plain.split(/[\s,]+/);
    const distance = ({ texts, whole }) => {
      const parts = whole.split(/[\s,]+/);
      if (texts.includes(wanted)) return 0;
      if (words.every(word => parts.includes(word))) return 1;
      return words.every(word => parts.some(part => part.startsWith(word))) ? 2 : 3;
    };
    return indexed
      .filter(({ whole }) => words.every(word => whole.includes(word)))
      .map(entry => [distance(entry), entry.item])
      .sort((a, b) => a[0] - b[0])
      .map(([, item]) => item);
  };
}

// Keeps the query in the history entry, so that it is still there after Back.
function searchBox(id, show) {
  const box = document.getElementById(id);
  const remember = () => history.replaceState({ ...history.state, [id]: box.value }, "");
  const restore = () => {
    box.value = history.state?.[id] ?? box.value;
    show(box.value);
  };
  box.addEventListener("input", () => {
    show(box.value);
    remember();
  });
  window.addEventListener("hashchange", remember);
  window.addEventListener("pageshow", restore);
  restore();
}

function addCell(row, text, className = "") {
  return Object.assign(row.insertCell(), { textContent: text, className });
}
