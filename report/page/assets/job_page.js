// Puts a job's page together. The first of `data.ranks` is the typical one.

function showJob() {
  const ranks = [...data.ranks].sort((a, b) => a.rank - b.rank);
  const typical = data.ranks[0];
  const rankSwitch =
    ranks.length > 1 &&
    choices(
      ranks.map(({ rank }) => `Rank ${rank}`),
      (index) => showRank(ranks[index]),
      ranks.indexOf(typical),
    );
  startPage(recordingNote(typical), rankSwitch);

  const timeline = data.scenes.length > 0 ? new Timeline(data.scenes) : null;
  const verdict = verdictSection(typical, (finding, scene) => timeline.showEvidence(finding, scene));
  const peers = ranksSection();
  function showRank(rank) {
    showSections(
      verdict,
      timeline?.node,
      stepsSection(rank),
      peers,
      idleFlameSection(rank),
      flameSection(rank),
      operatorsSection(rank),
      modulesSection(rank),
      kernelsSection(rank),
      countersSection(rank),
    );
  }
  showRank(typical);
}

showJob();
