// The flavour for devices, which loads only packages.
#include "api/bridge.hpp"

namespace hexlm {

std::unique_ptr<Supplier> find_supplier(const std::string& path, const api::LoadOptions& options,
                                        Reporter& /*reporter*/) {
  if (!(options.weights + options.base + options.config + options.tokenizer + options.like).empty())
    throw Error("weights, base, config, tokenizer and like go only with checkpoints, which this runtime does not load")
        .with_kind(ErrorKind::Usage);
  return supply_package(open_package(path, options));
}

}  // namespace hexlm
