#include "formats/checkpoint.hpp"

#include "base/error.hpp"
#include "base/functional.hpp"
#include "base/strings.hpp"

namespace hexlm {

Checkpoint::Entry Checkpoint::Entry::of(Tensor tensor) {
  Entry entry{.shape = tensor.shape, .storage = std::string(name_of(tensor.dtype))};
  entry.read = [tensor = std::move(tensor)] {
    // Checked only here, because checkpoints carry integer buffers that no model reads.
    if (!is_float(tensor.dtype)) {
      throw Error("expected floating-point weights, found {}", name_of(tensor.dtype))
          .with_hint("start from the original checkpoint, before it was quantized.");
    }
    return tensor.dtype == DType::F64 ? Tensor::copy_of(DType::F32, tensor.shape, to_floats(tensor)) : tensor;
  };
  return entry;
}

Checkpoint::Checkpoint(fs::path path, Config config, Entries entries)
    : path_(std::move(path)), config_(std::move(config)), entries_(std::make_shared<Entries>(std::move(entries))) {}

std::vector<std::string> Checkpoint::names() const { return map_to_vector(*entries_, &Entries::value_type::first); }

const Checkpoint::Entry& Checkpoint::entry(std::string_view name) const {
  const auto found = entries_->find(name);
  if (found == entries_->end()) {
    throw Error("{} has no tensor {}", path_.string(), name)
        .with_hint("the nearest names are {}.", format_list(nearest_names(name, names(), 3)));
  }
  return found->second;
}

Tensor Checkpoint::read(std::string_view name) const {
  const Entry& found = entry(name);
  return within(path_.string(), [&] { return within(name, found.read); });
}

std::optional<IntegerMatrix> Checkpoint::read_integers(std::string_view name) const {
  const Entry& found = entry(name);
  if (!found.read_integers) return std::nullopt;
  return found.read_integers();
}

}  // namespace hexlm
