"use strict";
// Text from the input reaches the page only through textContent and fillText, so it stays text.
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#777777"];
const data = JSON.parse(document.getElementById("data").textContent);
