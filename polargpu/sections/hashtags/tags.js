function showTags(tags) {
  const search = document.getElementById("search"), body = document.querySelector("#tags tbody");
  const series = new Map(tags.series), SHOWN = 25;
  if (tags.window) document.getElementById("period").textContent = `${tags.window}, ${tags.ends[0]} to ${tags.ends.at(-1)}`;

  function bars(scores) {
    const chart = document.createElement("canvas"), pen = chart.getContext("2d");
    Object.assign(chart, { width: 640, height: 52 });
    chart.style.cssText = "width: 320px; height: 26px; border: 0; cursor: default";
    const peak = Math.max(...scores.map(Math.abs)) || 1, step = chart.width / scores.length;
    scores.forEach((score, k) => {
      pen.fillStyle = tags.colours[Number(score > 0)];
      pen.fillRect(k * step, 26, Math.max(step - 1, 1), -26 * score / peak);
    });
    pen.fillStyle = "#bbb";
    pen.fillRect(0, 25.5, chart.width, 1);
    chart.onpointermove = event => {
      const k = Math.min(scores.length - 1, Math.floor(scores.length * event.offsetX / chart.clientWidth));
      chart.title = `${tags.ends[k]}: ${scores[k] ?? "no score"}`;
    };
    return chart;
  }

  search.oninput = () => {
    const wanted = search.value.trim().normalize().toLowerCase().replace(/^[#＃]/, "");
    const found = tags.rows.filter(([tag]) => tag.includes(wanted));
    const among = tags.total > tags.rows.length ? `the ${tags.rows.length} strongest` : tags.total;
    document.getElementById("found").textContent = `${found.length} of ${among}` + (found.length > SHOWN ? `; the first ${SHOWN} are shown` : "");
    body.replaceChildren();
    for (const [tag, score, users, uses, partisan] of found.slice(0, SHOWN)) {
      const row = body.insertRow();
      row.insertCell().textContent = tag;
      for (const number of [score.toFixed(1), users, uses]) Object.assign(row.insertCell(), { textContent: number, className: "number" });
      row.insertCell().textContent = partisan ? "yes" : "no";
      row.insertCell().append(series.has(tag) ? bars(series.get(tag)) : "");
    }
  };
  search.oninput();
}

showTags(data.tags);
