#include "compiler/phone_memory.hpp"

#include <map>

#include "compiler/limits.hpp"

namespace hexlm {
namespace {

int64_t binaries_and_buffers(const Plan& plan) {
  int64_t bytes = 0;
  for (const Shard& shard : plan.shards) bytes += shard.bytes + shard.buffer_bytes;
  return bytes;
}

Domain& place(const Shard& shard, std::vector<Domain>& domains) {
  const auto roomy = std::ranges::find_if(
      domains, [&](const Domain& domain) { return domain.sum.footprint() + shard.footprint() <= kDomainBytes; });
  Domain& domain = roomy == domains.end() ? domains.emplace_back() : *roomy;
  domain.sum.bytes += shard.bytes;
  domain.sum.loader_bytes += shard.loader_bytes;
  domain.sum.buffer_bytes += shard.buffer_bytes;
  return domain;
}

}  // namespace

std::vector<PhoneMemory> phone_memory(const Graph& graph, const Plan& plan) {
  const auto cache_bytes = [&](int length) {
    int64_t bytes = 0;
    for (const State& state : graph.states) bytes += state_bytes(state, length);
    return bytes;
  };
  const Weight& table = graph.weights[graph.embedding_table()];
  const int64_t table_bytes =
      table.format == WeightFormat::Float ? int64_t{2} * table.rows * table.columns : table.layout().bytes();
  const int64_t fixed = table_bytes + binaries_and_buffers(plan) - cache_bytes(plan.layout.context);

  // A sequence takes the cache of the next length that has more than a decode graph.
  std::map<int, bool, std::greater<>> reads_prompts;
  for (const ChunkShape& shape : plan.layout.shapes) reads_prompts[shape.length()] |= shape.rows > 1;
  std::vector<PhoneMemory> memory;
  int64_t kv_bytes = 0;
  for (const auto& [length, is_whole] : reads_prompts) {
    if (is_whole) kv_bytes = cache_bytes(length);
    memory.insert(memory.begin(), {length, kv_bytes, fixed + kv_bytes});
  }
  return memory;
}

int64_t tower_memory(const Graph& tower, const Plan& plan) {
  int64_t bytes = binaries_and_buffers(plan);
  for (const WeightId id : weights_of(tower.nodes[0].op))
    bytes += int64_t{4} * tower.weights[id].rows * tower.weights[id].columns;
  return bytes;
}

std::vector<Domain> place_in_domains(const Plan& text, const Plan* draft, const Plan* tower) {
  std::vector<Domain> domains;
  const auto place_all = [&](const Plan* plan, std::vector<int> Domain::*list) {
    for (int binary = 0; plan != nullptr && binary < std::ssize(plan->shards); ++binary)
      (place(plan->shards[binary], domains).*list).push_back(binary);
  };
  place_all(&text, &Domain::binaries);
  place_all(draft, &Domain::draft_binaries);
  place_all(tower, &Domain::tower_binaries);
  return domains;
}

}  // namespace hexlm
