function showTags(tags) {
  const SHOWN = 25;
  const body = document.querySelector("#tags tbody");
  const series = new Map(tags.series);
  const find = finder(tags.rows, ([tag]) => [tag]);
  const say = (id, text) => { document.getElementById(id).textContent = text; };
  if (series.size) {
    say("period", `Score by window (${tags.window}), ${tags.ends[0]} to ${tags.ends.at(-1)}`);
    say("peak", "Tallest bar");
    say("charts", "The strongest tags have a chart, each on its own scale, which its tallest bar gives. A gap is a window in which no fitted member used the tag.");
  }

  function shape(name, attributes) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", name);
    Object.entries(attributes).forEach(([key, value]) => element.setAttribute(key, value));
    return element;
  }

  function bars(scores, peak) {
    const chart = shape("svg", { viewBox: `0 -1 ${scores.length} 2`, preserveAspectRatio: "none", role: "img", "aria-label": "Score over time" });
    chart.append(shape("rect", { y: -0.02, width: scores.length, height: 0.04, fill: "#bbb" }));
    scores.forEach((score, k) => {
      if (score === null) return;
      const height = Math.abs(score / peak) || 0;
      const bar = shape("rect", { x: k, y: score > 0 ? -height : 0, width: 0.85, height, fill: tags.colours[Number(score > 0)] });
      bar.append(Object.assign(shape("title", {}), { textContent: `${tags.ends[k]}: ${score.toFixed(1)}` }));
      chart.append(bar);
    });
    return chart;
  }

  searchBox("search", query => {
    const found = query.trim() ? find(query) : tags.rows;
    const among = tags.total > tags.rows.length ? `the ${tags.rows.length} strongest` : tags.total;
    say("found", `${found.length} of ${among}` + (found.length > SHOWN ? `; the first ${SHOWN} are shown` : ""));
    body.replaceChildren();
    for (const [tag, score, users, uses, partisan] of found.slice(0, SHOWN)) {
      const row = body.insertRow();
      addCell(row, tag);
      [score, users, uses].forEach(number => addCell(row, number, "number"));
      addCell(row, partisan ? "yes" : "no");
      const scores = series.get(tag);
      const peak = scores?.reduce((most, value) => Math.abs(value) > Math.abs(most) ? value : most, 0);
      row.insertCell().append(scores ? bars(scores, peak) : "");
      addCell(row, scores ? peak.toFixed(1) : "", "number");
    }
  });
}

showTags(data.tags);
