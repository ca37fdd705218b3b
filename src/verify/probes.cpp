#include "verify/probes.hpp"

#include "base/error.hpp"

namespace hexlm {

Agreement replay_probes(const Recording& probes, const Model& model, Reporter& reporter) {
  // The same QNN repeats its answers exactly. Another release may round differently, which moves them this little.
  constexpr double kMostKl = 0.02;
  const Agreement agreement = probes.compare(model, reporter);
  if (agreement.kl <= kMostKl) return agreement;
  throw Error("the NPU's answers to the probes have a KL divergence of {:.4f} from those recorded, but the limit is {}",
              agreement.kl, kMostKl)
      .with_hint("compile again with the QNN release that runs it.")
      .with_kind(ErrorKind::Unverified);
}

}  // namespace hexlm
