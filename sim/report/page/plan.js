const PLANS_DRAWN = 20;
const { plans } = result;
const planName = (plan) => describeSplit(keysOf(plan));

function planHeading() {
  if (plans.length === 0) return heading("No plan fits.", [], [result.answer, ...result.notes]);
  const [best] = plans;
  return heading(`${describeProblem(result.scenario)}.`, [
    ["first choice", keysOf(best).strategy, planName(best)],
    ["total", duration(best.total.time_ms), timeRange(best.total)],
    ["TFLOP/s per GPU", rounded(best.total.tflops_per_gpu)],
    ["tied with it", `${plans.filter((plan) => plan.tied).length - 1}`, "closer than the error"],
  ], [result.answer, best.bottleneck, ...result.notes]);
}

function planCards() {
  const drawn = plans.slice(0, PLANS_DRAWN);
  breakdownPlot(card("The best plans", "Both passes. Whiskers are the error range.", true),
    drawn.map(planName), drawn.map((plan) => plan.total));
  table(card("Ranking", "Best first.", true),
    ["Plan", "Total", "Range", "TFLOP/s per GPU", "Memory", "Headroom", "Tied"],
    plans.map((plan) => [planName(plan), duration(plan.total.time_ms), timeRange(plan.total),
      rounded(plan.total.tflops_per_gpu), size(plan.total.peak_memory_bytes),
      size(plan.headroom_bytes), plan.tied ? "yes" : "no"]));
  const { framework, environment, settings, notes } = plans[0].launch;
  card("Launch settings", `Of the first choice, for ${framework}.`, true).append(
    element("pre", {}, [...environment, ...settings].join("\n")), ...notes.map(faint));
}

function reasonCard(name, list) {
  const count = result[`${list}_count`];
  if (count === 0) return;
  const listed = result[list];
  table(card(name, listed.length < count ? `The first ${listed.length} of ${count}.` : `${count} in all.`, true),
    ["Plan", "Reason"], listed.map(({ scenario, reason }) => [describeSplit(scenario), reason]));
}

planHeading();
if (plans.length > 0) planCards();
reasonCard("Rejected", "rejected");
reasonCard("Ruled out by a lower bound", "pruned");
closingCards();
