// Where the time went, and why.
{
  const total = Math.max(run.duration * run.workers, 1);
  const workers = run.workers > run.ranks ? ` with ${counted(run.workers, "worker")}` : "";
  document.title = byId("title").textContent = run.title;
  byId("summary").textContent =
    `${duration(run.duration, 4)} of simulated time on ${counted(run.ranks, "rank")}${workers}. Simulated by Maquette.`;
  byId("failure").textContent = run.failure ? `The run did not reach its end: ${run.failure}` : "";
  byId("failure").hidden = !run.failure;

  STATES.forEach(({ name, colour, ink }, state) => {
    const share = run.states[state] / total;
    if (share < 0.0005) return;
    const text = share > 0.22 ? `${name} ${percent(share)}` : share > 0.05 ? percent(share) : "";
    byId("shares").append(
      styled(element("div", "", text), { flex: `${1000 * share} 0 0`, background: colour, color: ink }),
    );
    const swatch = styled(element("span", "swatch"), { background: colour });
    byId("legend").append(element("span", "", swatch, `${name} ${percent(share)}`));
  });

  for (const { time, title, detail, line } of run.causes) {
    const each = ` of the time: ${duration(time / run.workers)} for the mean ${workers ? "worker" : "rank"}`;
    const cost = element("p", "note", element("strong", "", percent(time / total)), each);
    byId("causes").append(
      element(
        "li",
        "",
        cost,
        element("h3", "", title),
        element("code", "", line ?? ""),
        element("p", "", detail),
      ),
    );
  }
  if (run.causes.length === 0 && !run.failure) {
    byId("causes").append(element("li", "", "No single cause costs as much as 0.5% of the time."));
  }

  const { parallel, load_balance, serialisation, transfer, memory, ideal_duration, useful } = run.efficiency;
  const balance = workers ? "load balance between ranks" : "load balance";
  const stalls = memory < 0.9995 ? ` Of the computation, ${percent(1 - memory)} is time lost to memory.` : "";
  const factors = `${balance} ${percent(load_balance)} × serialisation ${percent(serialisation)} × transfer ${percent(transfer)}`;
  byId("efficiency").textContent = useful
    ? `Parallel efficiency ${percent(parallel)} = ${factors}. With free communication the run would take ${duration(ideal_duration)}.${stalls}`
    : "No computation was simulated, so there is no parallel efficiency to give.";
  byId("injected").append(...run.injected.map((text) => element("li", "", `Injected: ${text}`)));
}
