"use strict";
// Text from the input reaches the page only through textContent and fillText, so it stays text.
const data = JSON.parse(document.getElementById("data").textContent);
