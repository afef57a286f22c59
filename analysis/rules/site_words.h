// Says what the host's samples show, and what follows from it.
#pragma once

#include "analysis/rules/words.h"
#include "analysis/sites/evidence.h"

namespace stepscope::analysis {

/// "at train.py:131 in save (serialization.save), saving a checkpoint, waiting for the disk".
std::string activity_text(const Site& site);

/// "It spends 97% of that time at ... (412 samples).", or the same of the workers. Empty without a site.
std::string site_sentence(const HostEvidence& evidence);

/// What to do, by the phase, the reason and the workers' state. `feeds_batch` says that the time goes to
/// preparing input. Empty where the samples add nothing to the usual advice.
std::string site_remedy(const RankResult& rank, const HostEvidence& evidence, bool feeds_batch);

/// Gives a finding the sites, adds their sentence to its evidence, and replaces a remedy that was a guess.
void add_sites(Finding& finding, const RankResult& rank, HostEvidence evidence, bool feeds_batch = false);

/// Ends the evidence of a finding about slow steps with their cause, and sets its remedy and its sites.
/// `slow` is a sum of some of `listed`. The samples decide where they can, and otherwise `guess` stands.
void explain_steps(Finding& finding, const RankResult& rank, const Step& usual, const Step& slow,
                   const std::vector<const Step*>& listed, const Explanation& guess);

}  // namespace stepscope::analysis
