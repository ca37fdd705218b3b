#include "base/functional.hpp"
#include "base/strings.hpp"
#include "graph/graph.hpp"

namespace hexlm {

AdapterId Graph::find_adapter(std::string_view name) const {
  if (name.empty()) return kNoAdapter;
  const auto found = std::ranges::find(adapters, name, &Adapter::name);
  if (found != adapters.end()) return static_cast<AdapterId>(found - adapters.begin());
  throw Error("the model has no adapter \"{}\"{}", name,
              adapters.empty() ? "" : "; it has " + format_list(map_to_vector(adapters, std::mem_fn(&Adapter::name))))
      .with_hint("a package gets its adapters from `hexlm quantize` or `compile`, with --adapter NAME=FOLDER.")
      .with_kind(ErrorKind::Usage);
}

int Graph::ranks_before(AdapterId adapter) const {
  int ranks = 0;
  for (const Adapter& earlier : std::span(adapters).first(adapter)) ranks += earlier.rank;
  return ranks;
}

Matrix Graph::adapter_mask(AdapterId adapter, int first_row, int rows) const {
  const int count = static_cast<int>(adapters.size());
  Matrix mask(rows, ranks_before(count));
  for (int row = 0; row < rows; ++row) {
    const AdapterId own = adapter == kAdaptersInTurn ? (first_row + row) % (count + 1) : adapter;
    if (own >= 0 && own < count) std::fill_n(&mask.row(row)[ranks_before(own)], adapters[own].rank, 1);
  }
  return mask;
}

Window Graph::with_adapter(AdapterId adapter, Window window) const {
  if (!adapters.empty()) window.inputs[kAdapterMask] = adapter_mask(adapter, 0, window.rows());
  return window;
}

void Graph::check_adapters() const {
  int64_t ranks = 0;
  for (const Adapter& adapter : adapters) ranks += adapter.rank < 1 ? kMaxWidth + 1 : adapter.rank;
  const auto mask = std::ranges::find(inputs, std::string_view(kAdapterMask), &Input::name);
  if (ranks != (mask == inputs.end() ? 0 : mask->width)) throw Error("the adapters' ranks do not fit the graph");
}

}  // namespace hexlm
