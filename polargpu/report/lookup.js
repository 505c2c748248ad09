function showLookup({ people, measures, limit }) {
  const SHOWN = 12;
  const find = finder(people, ([id, name]) => [name, id]);
  const table = document.getElementById("people");
  const body = table.querySelector("tbody");
  const inView = new Set(data.view?.ids);

  function addPerson([id, name, party, places]) {
    places.forEach(([measure, ...numbers], k) => {
      const row = body.insertRow();
      if (k === 0) {
        const heading = document.createElement("th");
        Object.assign(heading, { textContent: party ? `${name} (${party})` : name, rowSpan: places.length, scope: "row" });
        if (inView.has(id)) heading.append(Object.assign(document.createElement("a"), { href: "#view", textContent: "Marked in the view" }));
        row.append(heading);
      }
      addCell(row, measures[measure]);
      numbers.forEach(text => addCell(row, text, "number"));
    });
  }

  searchBox("person", query => {
    const found = query.trim() ? find(query) : [];
    const shown = found.slice(0, SHOWN);
    let status = query.trim() ? `${found.length} found` : "Any public account in this study";
    if (found.length > SHOWN) status += `; the first ${SHOWN} are shown`;
    if (limit) status += ` (of the first ${limit})`;
    document.getElementById("persons-found").textContent = status;
    body.replaceChildren();
    shown.forEach(addPerson);
    table.hidden = !shown.length;
    document.dispatchEvent(new CustomEvent("found", { detail: shown.map(([id]) => id) }));
  });
}

showLookup(data.lookup);
